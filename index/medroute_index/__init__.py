"""The store, snapshots, builds and query execution."""

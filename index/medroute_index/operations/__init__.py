"""Administrative actions on the store and the snapshots."""

"""Several HTTP processes on one port, so that one event loop does not cap the throughput."""

"""Query scheduling and execution in worker processes."""

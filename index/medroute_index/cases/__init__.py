"""New questions as cases: assignment, the queue and reports."""

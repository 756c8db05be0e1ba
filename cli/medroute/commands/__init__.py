"""One module per command: its options, one API call, and its output."""

"""One folder per method: its program, its certificate and its structured path."""

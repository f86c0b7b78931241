"""The command line: it reads tables, calls the library and prints."""

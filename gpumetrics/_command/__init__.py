"""The command line, and the reader of its files."""

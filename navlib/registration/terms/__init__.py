"""The kinds of evidence, one to a file."""

"""Plumbing that the rest shares: the kernel cache, threads, extras, lazy imports and resumable work."""

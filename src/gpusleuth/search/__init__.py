"""Decides what to test next. No git, no files and no processes."""

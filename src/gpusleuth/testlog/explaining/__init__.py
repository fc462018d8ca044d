"""Summarise a log that has been read, or compare two."""

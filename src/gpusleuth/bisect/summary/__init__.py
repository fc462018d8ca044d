"""Turns a run's record into its result."""

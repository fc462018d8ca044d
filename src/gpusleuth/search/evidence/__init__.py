"""Replays a run's record into what is known."""

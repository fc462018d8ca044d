"""Checks an answer before anything is blamed."""

"""Turns one outcome into a verdict."""

"""Carries out what the search decides."""

"""Rerun commands of a build, watch them, and put the folder back as it was."""

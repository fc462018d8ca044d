"""Readers for what several analyses meet: build folders, shell lines, diffs and colour."""

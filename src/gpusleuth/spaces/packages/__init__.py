"""Searches above the commit: the releases of a package, and two environments."""

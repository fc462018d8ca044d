"""Build the two sides of `diff --base`."""

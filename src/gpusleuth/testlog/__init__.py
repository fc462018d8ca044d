"""Find tests and read their output."""

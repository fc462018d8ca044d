"""The checks, one module to a family of rules."""

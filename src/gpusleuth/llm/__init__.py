"""The optional model client."""

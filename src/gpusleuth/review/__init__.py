"""Rules over a pull request."""

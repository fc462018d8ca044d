"""The belief about where the culprit is, and the probe that tells most."""

"""The script for plain `git bisect run`."""

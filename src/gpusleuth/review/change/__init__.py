"""The pull request as the rules read it: its diff, its commits and its files."""

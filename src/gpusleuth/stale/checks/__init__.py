"""What can be told about a build folder without running any of its commands."""

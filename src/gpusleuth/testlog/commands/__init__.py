"""Write the command that runs chosen tests."""

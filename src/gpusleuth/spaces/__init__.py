"""What can be searched: a file or a folder for each kind."""

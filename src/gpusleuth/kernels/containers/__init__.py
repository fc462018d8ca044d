"""Find the device code inside files and folders."""

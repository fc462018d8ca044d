"""Compare the kernels of two files, folders or revisions."""

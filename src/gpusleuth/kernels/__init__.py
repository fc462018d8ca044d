"""Read and compare device code."""

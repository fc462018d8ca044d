"""Look for bugs in CUDA and HIP code, by comparing each function before and after the change."""

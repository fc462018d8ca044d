"""What `gpusleuth demo` bisects: a small CUDA project, or two environments."""

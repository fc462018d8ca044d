"""The small CUDA project that `gpusleuth demo` bisects."""

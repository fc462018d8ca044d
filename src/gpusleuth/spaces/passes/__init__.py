"""Search the passes of a compiler, by limiting how many of them run."""

"""The commits of a git repository, with its merges and submodules."""

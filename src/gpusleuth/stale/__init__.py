"""Read build graphs and find what an incremental build leaves out of date."""

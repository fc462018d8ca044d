"""Run probes, here or on Dask workers."""

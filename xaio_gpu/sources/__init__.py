"""A table in memory, on a device or on Dask, as something that can run a pass."""

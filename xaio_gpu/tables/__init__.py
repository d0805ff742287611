"""A table in memory, on a device or on Dask, and the passes that can be run over it."""

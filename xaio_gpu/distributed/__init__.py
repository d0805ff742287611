"""The same fit and explanation on a Dask DataFrame (the extra `dask`)."""

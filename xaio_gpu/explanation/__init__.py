"""The `Explanation` that users get, in memory or on Dask, and the views of it that plots and pages show."""

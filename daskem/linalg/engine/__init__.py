"""Tiled two-dimensional values, and their evaluation on a Dask cluster. Knows nothing of NumPy's API."""

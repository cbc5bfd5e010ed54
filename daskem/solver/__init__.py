"""Advancing one block of the grid: a pure function of its state. Knows nothing of Dask or Zarr."""

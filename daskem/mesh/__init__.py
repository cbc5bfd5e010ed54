"""A scenario on the Yee grid: cell sizes, media, sources and samples. Knows nothing of Dask or Zarr."""

"""Lightning fields over cities, and interactive linear algebra, on Dask."""

"""Runs on a Dask cluster: dividing the grid, stepping it, and keeping results and checkpoints."""

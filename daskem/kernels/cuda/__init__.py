"""The same kernels on an NVIDIA GPU. Importing any module here needs the "cuda" extra."""

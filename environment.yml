# In a clone: conda env create -f environment.yml
name: daskem
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - bokeh>=3.1
  - cloudpickle>=3
  - dask>=2026.11
  - fsspec>=2025.5
  - matplotlib-base>=3.9
  - numba>=0.68
  - numcodecs>=0.14
  - numpy>=2.1
  - pillow>=10
  - psutil>=6
  - pyarrow>=17
  - pydantic>=2.9
  - pyproj>=3.7
  - rich>=13
  - scipy>=1.14
  - shapely>=2.1
  - threadpoolctl>=3.5
  - tomli-w>=1.1
  - typer>=0.16
  - xarray>=2026.9
  - zarr>=3.1.6
  # Optional features, tests and linters
  - furo>=2024.8
  - h5netcdf>=1.6
  - h5py>=3.12
  - hypothesis>=6.120
  - import-linter>=2.3
  - ipykernel>=6.29
  - jsonschema>=4.20
  - mypy>=1.15
  - myst-nb>=1.2
  - nbclient>=0.10
  - pyogrio>=0.10
  - pytest-timeout>=2.3
  - pytest-xdist>=3.6
  - pytest>=8
  - rasterio>=1.4
  - requests>=2.32
  - ruff>=0.12
  - openjdk>=17,<18  # runs the tests' HDFS
  - pip
  - pip:
      - hdfs-native>=0.14
      - -e .

"""Products and factorisations of tiled values, as tasks over BLAS and LAPACK."""

"""The records of the kernels' tables."""

import numpy as np
import pytest

from daskem.kernels import layout


def test_a_gpu_reads_every_record_of_scalars_aligned():
    pytest.importorskip("numba_cuda_mlir")
    from daskem.kernels.cuda.compiler import ALIGNED_RECORDS

    records = (each for each in vars(layout).values() if isinstance(each, np.dtype) and each.names)
    assert {each for each in records if not any(each[name].shape for name in each.names)} == set(
        ALIGNED_RECORDS
    )

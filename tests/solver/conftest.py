import itertools

import pytest

import daskem


@pytest.fixture
def run(client, tmp_path):
    paths = (tmp_path / f"{n}.zarr" for n in itertools.count())
    return lambda scenario, **options: daskem.run(scenario, next(paths), scheduler=client, **options).load()

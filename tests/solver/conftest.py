import itertools

import pytest
from distributed import Client

import daskem


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **settings) as client:
        yield client


@pytest.fixture
def run(client, tmp_path):
    paths = (tmp_path / f"{n}.zarr" for n in itertools.count())
    return lambda scenario, **options: daskem.run(scenario, next(paths), scheduler=client, **options).load()

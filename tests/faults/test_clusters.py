"""Runs on a cluster that daskem did not start."""

import gc
import logging
import tracemalloc

import numpy as np
import pytest
from distributed import Client, LocalCluster

import daskem
from daskem.errors import StoreError
from daskem.fdtd.memory import MemoryEstimate
from daskem.fdtd.model import build_model
from daskem.io import Location
from tests.faults.watching import watch_checkpoints

LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    file = tmp_path_factory.mktemp("cluster") / "scheduler.json"
    with LocalCluster(n_workers=2, scheduler_kwargs={"scheduler_file": str(file)}, **LOOPBACK) as cluster:
        yield cluster


def test_workers_that_cannot_see_the_store_are_found_before_the_first_step(city, cluster, new_url):
    # Each process has its own memory://, as each node has its own /tmp.
    with pytest.raises(StoreError, match="cannot see"):
        daskem.run(city, url := new_url("memory"), scheduler=cluster, progress=False)
    assert daskem.open_results(url)["probes/Ez"].isnull().all()


def test_a_scheduler_file_an_address_and_the_current_client(city, cluster, tmp_path, assert_unbroken):
    short = daskem.Scenario.from_dict(city.to_dict() | {"duration": "1 us"})
    with Client(cluster):
        tasks = cluster.scheduler.n_tasks
        daskem.run(short, tmp_path / "run", progress=False)
    for duration, scheduler in [
        ("2 us", cluster.scheduler.scheduler_file),
        ("3 us", cluster.scheduler_address),
    ]:
        assert tasks < (tasks := cluster.scheduler.n_tasks)
        results = daskem.resume(tmp_path / "run", duration=duration, scheduler=str(scheduler), progress=False)
    assert tasks < cluster.scheduler.n_tasks
    assert_unbroken(results)


def test_credentials_reach_neither_the_store_nor_the_logs(city, cluster, hdfs, caplog, capfd):
    caplog.set_level(logging.INFO)
    url = hdfs.web_url.replace("@", ":hunter2@") + "/secret"
    # With a password the client sends no user name, so it writes as Hadoop's anonymous user.
    Location(hdfs.web_url).filesystem.mkdir("/secret")
    Location(hdfs.web_url).filesystem.chmod("/secret", "777")
    short = daskem.Scenario.from_dict(city.to_dict() | {"duration": "0.6 us"})
    results = daskem.run(short, url, scheduler=cluster, storage_options={"key": "hunter2"})
    with pytest.raises(StoreError, match="already holds") as caught:
        daskem.run(short, url)

    files = Location(hdfs.url).filesystem
    stored = [Location(hdfs.url + path).read() for path in files.find("/secret")]
    shown = [caplog.text, *capfd.readouterr(), str(caught.value), repr(results), str(cluster.get_logs())]
    assert len(stored) > 20
    assert not any(b"hunter2" in file for file in stored)
    assert not any("hunter2" in text for text in shown)


def test_tasks_and_memory_stay_flat(city, cluster, tmp_path, eager, monkeypatch):
    def traced():
        """The bytes in arrays. Dask's own logs are still filling after so few rounds."""
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
        return sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)

    tasks, memory = [], []
    with Client(cluster, set_as_default=False) as client:

        def measure(_):
            tasks.append(len(cluster.scheduler.tasks))
            if len(tasks) in (5, 6, 7, 20, 21, 22):
                memory.append(max(client.run(traced).values()))

        watch_checkpoints(monkeypatch, measure)
        client.run(tracemalloc.start)
        daskem.run(
            daskem.Scenario.from_dict(city.to_dict() | {"duration": "9 us"}),
            tmp_path,
            scheduler=client,
            **eager,
        )
        client.run(tracemalloc.stop)
    # Any one look may catch tasks or a block that are about to be freed. Keeping one a round would add 15.
    assert min(tasks[-5:]) <= min(tasks[:5])
    block = MemoryEstimate(build_model(city)).state_bytes / 2
    assert min(memory) > block / 2
    assert min(memory[3:]) - min(memory[:3]) < block

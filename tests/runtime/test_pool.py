"""The workers that runs share."""

from distributed import Client, LocalCluster

from daskem.options import RunOptions
from daskem.runtime import pool


def test_a_lane_that_loses_a_worker_leaves_the_other_lanes_theirs(monkeypatch):
    monkeypatch.setattr(pool, "RESTART_SECONDS", 0.2)
    keys = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False, "protocol": "tcp"}
    with (
        LocalCluster(n_workers=4, threads_per_worker=1, **keys) as cluster,
        Client(cluster, set_as_default=False) as client,
        pool.open_pool(RunOptions(scheduler=client), lambda _: None) as whole,
    ):
        lane, _ = whole.split(2)
        lost, kept = lane.resources.addresses
        client.retire_workers([lost], close_workers=True)
        assert lane.after_loss().resources.addresses == (kept,)

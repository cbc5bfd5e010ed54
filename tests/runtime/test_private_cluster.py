"""The clusters that daskem starts take no code from other users of the machine."""

import os
import socket
import ssl
import stat
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import dask
import psutil
import pytest
from distributed import Client, Security

from daskem.options import RunOptions
from daskem.runtime.cluster import start_local, stop_local
from daskem.runtime.pool import open_pool

OPEN_ROUTES = ["distributed.http.scheduler.api", "distributed.http.proxy", "distributed.http.scheduler.info"]


@pytest.fixture(autouse=True)
def machine_address(monkeypatch):
    """Dask names in-process addresses after the machine's own, which is not where the dashboard listens."""
    monkeypatch.setattr("distributed.comm.inproc.global_manager._ip", "127.0.0.2")


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN}


@contextmanager
def started(workers):
    """A client, and the addresses on which its cluster listens."""
    before = listening()
    with dask.config.set({"distributed.scheduler.http.routes": OPEN_ROUTES}):
        client = start_local(workers, 1, set_as_default=False, silence_logs=50)
    try:
        yield client, listening() - before
    finally:
        stop_local(client)


def status(address, path):
    connection = HTTPConnection(*address, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


def assert_only_shows(address):
    assert status(address, "/health") == 200
    for path in ("/api/v1", "/proxy/1/nowhere/status", "/info/main/logs.html", "/jupyter/api"):
        assert status(address, path) == 404


def test_one_process_opens_nothing_but_its_dashboards():
    with started(None) as (client, opened):
        assert client.submit(os.getpid).result() == os.getpid()
        assert client.cluster.scheduler_address.startswith("inproc://")
        assert {address.ip for address in opened} == {"127.0.0.1"}
        link = urlsplit(client.dashboard_link)
        assert (link.hostname, link.port) in opened
        assert status((link.hostname, link.port), "/individual-nprocessing") == 200
        for address in opened:
            assert_only_shows(address)


@pytest.mark.parametrize(("cell_steps", "has_dashboard"), [(1e8, False), (1e13, True)])
def test_only_a_job_that_lasts_has_a_dashboard(cell_steps, has_dashboard):
    with open_pool(RunOptions(), lambda _: None, cell_steps) as pool:
        assert bool(pool.client.dashboard_link) == has_dashboard
        port = pool.client.scheduler_info()["services"]["dashboard"]
        assert status(("127.0.0.1", port), "/individual-nprocessing") == (200 if has_dashboard else 404)


def test_worker_processes_answer_only_to_the_clusters_key():
    stranger = Security.temporary().get_connection_args("client")["ssl_context"]
    stranger.verify_mode = ssl.CERT_NONE
    keyless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    with started(1) as (client, opened):
        [(address, worker)] = client.scheduler_info()["workers"].items()
        links = [urlsplit(link) for link in (client.cluster.scheduler_address, address, worker["nanny"])]
        servers = {(link.hostname, link.port) for link in links}
        assert {address.ip for address in opened} == {"127.0.0.1"}
        assert servers < opened
        for server in servers:
            # A Dask server greets whoever it has accepted.
            assert greeting(server, client.security.get_connection_args("client")["ssl_context"])
            assert not greeting(server, stranger)
            assert not greeting(server, keyless)
        with pytest.raises(OSError):
            Client(f"tcp://{links[0].netloc}", timeout=0.3, set_as_default=False)
        for address in opened - servers:
            assert_only_shows(address)
        assert client.submit(os.getpid).result() != os.getpid()


def greeting(server, context):
    try:
        with socket.create_connection(server, 30) as plain, context.wrap_socket(plain) as connection:
            return connection.recv(1)
    except (ssl.SSLError, ConnectionError):
        return b""


def test_modules_are_never_imported_from_a_folder_that_others_can_write(tmp_path):
    (tmp_path / "dask-scratch-space").mkdir(0o777)
    before = list(sys.path)
    with dask.config.set(temporary_directory=str(tmp_path)), started(None):
        [scratch] = tmp_path.glob("daskem-*")
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
        assert {Path(entry).is_relative_to(scratch) for entry in set(sys.path) - set(before)} == {True}
    assert sys.path == before
    assert not scratch.exists()


def test_the_next_cluster_has_the_same_link_and_passes_over_a_taken_port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            free = spare.getsockname()[1]
        monkeypatch.setattr("daskem.runtime.cluster.DASHBOARD_PORTS", [taken.getsockname()[1], free])
        for _ in range(2):
            with started(None) as (client, _):
                assert client.dashboard_link == f"http://127.0.0.1:{free}/status"
                assert status(("127.0.0.1", free), "/health") == 200

"""Finding or starting the Dask cluster that the solver and the linear algebra share."""

import logging
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask
from distributed import Client, LocalCluster, Nanny, Scheduler, SchedulerPlugin, Status, Worker, WorkerPlugin

from daskem.errors import RunError
from daskem.io.credentials import public_url
from daskem.runtime.main_guard import MAIN_GUARD

log = logging.getLogger("daskem")

CONNECT_SECONDS = 20
LOOPBACK = "127.0.0.1"
DASHBOARD_PORTS = range(8787, 8887)
# Any user of the machine can open the dashboard, so it serves Dask's plots and counts alone. Left out are
# the proxy, the API that retires workers, and the pages of logs, call stacks and profiled source lines.
DASHBOARD_CONFIG = {
    "distributed.scheduler.http.routes": [
        "distributed.http.scheduler.json",
        "distributed.http.health",
        "distributed.http.statics",
    ],
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.worker.profile.enabled": False,
}
STARTING = threading.RLock()
"""Held while Dask's settings, which belong to the whole process, are changed to start a cluster."""


class PrivateCluster(LocalCluster):
    """A local cluster that takes no code from other users of the machine.

    A worker in this process is reached through in-memory queues, with no socket. Worker processes listen on
    loopback, and accept only those who hold a TLS key that is made for this cluster.
    """

    def __init__(self, workers: int | None, threads: int, *, dashboard: bool, **settings: Any) -> None:
        self.has_dashboard = dashboard
        # Dask puts its scratch folders on `sys.path`, by default under a name that anyone can create first.
        if parent := dask.config.get("temporary-directory", None):
            Path(parent).mkdir(parents=True, exist_ok=True)
        self.scratch = Path(tempfile.mkdtemp(prefix="daskem-", dir=parent)).absolute()
        transport: dict[str, Any] = (
            # With no address given, this worker's HTTP server would listen on the machine's network.
            {
                "processes": False,
                "worker_class": _Worker,
                "protocol": "inproc://",
                "worker_dashboard_address": f"{LOOPBACK}:0",
            }
            if workers is None
            else {"worker_class": _Nanny, "protocol": "tls://", "host": LOOPBACK, "security": True}
        )
        config = DASHBOARD_CONFIG | {"temporary-directory": str(self.scratch)}
        try:
            with STARTING, dask.config.set(config), warnings.catch_warnings():
                # In-process addresses are only names, and the dashboard can take any port.
                warnings.filterwarnings("ignore", "Couldn't detect a suitable IP|Port .* is already in use")
                super().__init__(
                    n_workers=workers or 1,
                    threads_per_worker=threads,
                    dashboard_address=f"{LOOPBACK}:{_dashboard_port()}",
                    scheduler_kwargs={"dashboard": dashboard},
                    local_directory=str(self.scratch),
                    **transport,
                    **settings,
                )
        except BaseException:
            self._remove_scratch()
            raise

    @property
    def dashboard_link(self) -> str:
        """Dask takes the host from the scheduler's address, which in-process is not where it listens."""
        if not self.has_dashboard:
            return ""
        return super().dashboard_link.replace(urlsplit(self.scheduler_address).netloc.split(":")[0], LOOPBACK)

    def close(self, timeout: float | None = None) -> Any:
        try:
            return super().close(timeout)
        finally:
            self._remove_scratch()

    def _remove_scratch(self) -> None:
        sys.path[:] = [entry for entry in sys.path if not Path(entry).is_relative_to(self.scratch)]
        shutil.rmtree(self.scratch, ignore_errors=True)


class _Worker(Worker):
    """Has no dashboard of its own, which `LocalCluster` would add to a worker that has an HTTP address."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        settings["dashboard"] = False
        super().__init__(*arguments, **settings)


class _Nanny(Nanny):
    """Gives up on a worker that dies while it first starts, which distributed 2025.12 restarts for ever."""

    has_tried = False

    async def instantiate(self) -> Status:
        if self.has_tried and self.status != Status.running:
            return Status.failed
        self.has_tried = True
        return await super().instantiate()


def _dashboard_port() -> int:
    """The first free port from Dask's usual one, so that one link serves run after run. 0 is any port."""
    for port in DASHBOARD_PORTS:
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    return 0


def current_client() -> Client | None:
    """The client that Dask would use now, if there is one."""
    try:
        return Client.current()
    except ValueError:
        return None


def start_local(
    workers: int | None, threads: int, *, set_as_default: bool = True, dashboard: bool = True, **settings: Any
) -> Client:
    """Start a `PrivateCluster` with that many worker processes or, for None, a worker in this process.

    `settings` go to `LocalCluster`. `stop_local` stops it.
    """
    try:
        cluster = PrivateCluster(workers, threads, dashboard=dashboard, **settings)
    except RuntimeError as error:
        if workers is None:
            raise
        raise RunError(f"The workers did not start ({error}) {MAIN_GUARD}") from None
    if dashboard:
        log.info("Dask dashboard: %s", cluster.dashboard_link)
    client = Client(cluster, set_as_default=set_as_default, direct_to_workers=True)
    spare_from_interrupts(client)
    return client


def stop_local(client: Client) -> None:
    """Stop what `start_local` started. `Client.shutdown` would leave the cluster's event loop running."""
    try:
        client.close()
    finally:
        client.cluster.close()


def spare_from_interrupts(client: Client) -> None:
    """Have local workers ignore SIGINT, which Ctrl-C and Jupyter send to the whole process group."""
    if isinstance(client.cluster, LocalCluster) and client.cluster.processes:
        client.register_plugin(_IgnoreInterrupts())


class _IgnoreInterrupts(WorkerPlugin):
    name, idempotent = "daskem-ignore-interrupts", True

    def setup(self, worker: Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def live_workers(client: Client) -> dict[str, dict[str, Any]]:
    """The scheduler's description of each worker that is not being retired, by address."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    return {address: info for address, info in workers.items() if not info["status"].startswith("clos")}


def wait_for_worker(client: Client, seconds: float | None) -> dict[str, dict[str, Any]]:
    """`live_workers`, once there is one. Empty if none comes in time.

    An adaptive cluster starts a worker only for a waiting task, so this submits one that does nothing.
    """
    if workers := live_workers(client):
        return workers
    with keeping_workers(client), suppress(TimeoutError):
        demand = client.submit(int, key=f"wait-for-worker-{secrets.token_hex(8)}")
        try:
            demand.result(timeout=seconds)
        finally:
            demand.release()
    return live_workers(client)


@contextmanager
def keeping_workers(client: Client, addresses: Collection[str] | None = None) -> Iterator[None]:
    """Stop an adaptive cluster from retiring these workers, or any, while they hold no task."""
    plugin = _KeepWorkers(client.id, addresses)
    client.register_plugin(plugin)
    try:
        yield
    finally:
        # If the connection is lost, the plugin goes with the client or with the scheduler.
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_scheduler_plugin(plugin.name)


class _KeepWorkers(SchedulerPlugin):
    def __init__(self, client: str, addresses: Collection[str] | None) -> None:
        self.name, self.client, self.addresses = f"daskem-keep-{secrets.token_hex(8)}", client, addresses

    def valid_workers_downscaling(self, scheduler: Scheduler, workers: list[Any]) -> list[Any]:
        return [] if self.addresses is None else [w for w in workers if w.address not in self.addresses]

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)


@contextmanager
def connected(scheduler: Any) -> Iterator[Client]:
    """A client for a scheduler's address or file, a cluster object, or a client, which is left open."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    is_path = isinstance(scheduler, Path) or (isinstance(scheduler, str) and ":" not in scheduler[2:])
    if is_path and not Path(scheduler).is_file():
        raise RunError(
            f"There is no scheduler file {scheduler}. Give one, or an address such as tcp://head:8786."
        )
    target = {"scheduler_file": str(scheduler)} if is_path else {"address": scheduler}
    try:
        client = Client(**target, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise RunError(
            f"Cannot reach a Dask scheduler at {public_url(str(scheduler))}. "
            "Check the address and that it is running."
        ) from None
    with client:
        yield client

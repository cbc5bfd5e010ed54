"""Finding or starting the Dask cluster that the solver and the linear algebra share."""

import logging

from distributed import Client, LocalCluster

log = logging.getLogger("daskem")


def current_client() -> Client | None:
    """The client that Dask would use now, if there is one."""
    try:
        return Client.current()
    except ValueError:
        return None


def start_local(workers: int | None, threads: int, *, set_as_default: bool = True) -> Client:
    """Start a cluster on loopback, with that many worker processes or, for None, a worker in this process.

    `Client.shutdown` stops it.
    """
    cluster = LocalCluster(
        n_workers=workers or 1,
        threads_per_worker=threads,
        processes=workers is not None,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    )
    log.info("Dask dashboard: %s", cluster.dashboard_link)
    return Client(cluster, set_as_default=set_as_default)

"""If these fail after an upgrade, Dask's `map_overlap` builds another graph: see runtime/placement.py."""

from collections import Counter
from types import SimpleNamespace

import dask
import numpy as np
import pytest
from dask.task_spec import Task

from daskem.fdtd.model import build_model
from daskem.options import RunOptions
from daskem.runtime import workspace
from daskem.runtime.decomposition import decompose
from daskem.runtime.halo_exchange import step_in_rounds
from daskem.runtime.resources import Resources
from daskem.runtime.worker_group import WorkerGroup
from tests.scenarios import town

ROUNDS, STEPS = 3, 2
CHANGED = f"daskem/runtime/placement.py does not understand the graphs of dask {dask.__version__}"


@pytest.mark.parametrize("blocks", [(1, 1), (2, 1), (1, 2), (3, 3)], ids=str)
def test_blocks_stay_on_their_workers_and_only_halos_travel(blocks, monkeypatch):
    model, addresses = build_model(town()), tuple(f"worker-{n}" for n in range(np.prod(blocks)))
    resources = Resources(len(addresses), 1, 10**10, addresses)
    decomposition = decompose(model, resources, RunOptions(blocks=blocks, steps_per_exchange=STEPS))
    group, here, calls = WorkerGroup(None, model, decomposition), SimpleNamespace(), []

    def block_of(number):
        calls.append((number, here.worker))
        return np.zeros((*group.blocks[number].shape, 6, len(model.grid.z.nodes)), model.dtype)

    def advance(chunk, run, start, stop, block_id):
        return block_of(block_id[0] * blocks[1] + block_id[1])

    monkeypatch.setattr(workspace, "take", lambda run, block, step: block_of(block))
    monkeypatch.setattr(workspace, "advance", advance)
    monkeypatch.setattr(workspace, "park", lambda chunk, run, block, step: block_of(block))
    monkeypatch.setattr(group, "compute", lambda *arguments: arguments)
    graph, keys, placement = step_in_rounds(group, 0, ROUNDS * STEPS)
    results, travelled = {}, 0

    def run(key):
        nonlocal travelled
        if key not in results:
            inputs = {needed: run(needed) for needed in graph[key].dependencies}
            here.worker = placement[key]
            travelled += sum(np.prod(v.shape[:2]) for k, v in inputs.items() if placement[k] != here.worker)
            results[key] = graph[key](inputs)
        return results[key]

    for key in keys:
        run(key)
    halos = sum(b.grown(decomposition.halo).overlap(model.grid.columns).size - b.size for b in group.blocks)
    assert Counter(calls) == dict.fromkeys(enumerate(addresses), ROUNDS + 2), CHANGED
    assert travelled == ROUNDS * halos, CHANGED
    # In a round, each block has a task to cut each neighbour's halo, one to join its own, and one to step.
    neighbours = (3 * blocks[0] - 2) * (3 * blocks[1] - 2) - len(addresses)
    assert len(graph) <= ROUNDS * (2 * len(addresses) + neighbours) + 2 * len(addresses), CHANGED


def test_dask_runs_each_task_where_it_is_pinned(client):
    from distributed import get_worker

    model, addresses = build_model(town()), tuple(client.nthreads())
    group = WorkerGroup(client, model, decompose(model, Resources(2, 1, 10**10, addresses), RunOptions()))
    placement = {("where", n): addresses[n % 7 == 0] for n in range(20)}
    graph = {key: Task(key, lambda: get_worker().address) for key in placement}
    assert group.gather(group.compute(graph, list(graph), placement)) == list(placement.values()), CHANGED

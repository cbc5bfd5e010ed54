"""Whether an accuracy is within the workers' reach, judged from its mesh before any model is built."""

import math
from bisect import bisect_left
from functools import partial

from daskem.errors import RunError
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.meshing.choice import TooManyCellsError, cell_count, cell_steps, choose_mesh
from daskem.fdtd.meshing.demands import Demands, sources_of
from daskem.fdtd.model import Model, build_model
from daskem.options import RunOptions
from daskem.runtime.decomposition import CELLS_PER_THREAD_SECOND, gigabytes
from daskem.runtime.resources import Resources, expected_resources
from daskem.runtime.timing import in_words
from daskem.scenario import Scenario

LONGEST_SECONDS = 2 * 86_400
VALUES_PER_CELL = 16
"""Six components and a share of auxiliary state, in a block's input and its output."""
OFFERED = (0.001, 0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3)


def obstacle(
    scenario: Scenario, scene: Scene, mesh: Mesh, resources: Resources, options: RunOptions
) -> str | None:
    """What a run on a mesh would need that is out of reach, in words that follow "needs"."""
    meshes = [mesh, *(local.mesh for local in mesh.local)]
    value_bytes = 8 if scenario.precision == "float64" else 4
    needed, spare = VALUES_PER_CELL * value_bytes * max(map(cell_count, meshes)), resources.usable("memory")
    if needed > spare * resources.workers and options.mode != "streamed":
        return (
            f"{gigabytes(needed)} of memory, and the workers can spare {gigabytes(spare * resources.workers)}"
        )
    stepped = max((source.pulse.end for source in sources_of(scenario, scene)), default=scenario.duration)
    rate = CELLS_PER_THREAD_SECOND * resources.workers * resources.strength * 4 / value_bytes
    seconds = stepped * math.fsum(map(cell_steps, meshes)) / rate
    return f"about {in_words(seconds)} on these workers" if seconds > LONGEST_SECONDS else None


def _refusal(
    scenario: Scenario, scene: Scene, need: str, resources: Resources, options: RunOptions
) -> RunError:
    """The error for an accuracy that has a `need` out of reach. It names the best one within reach."""
    wanted = scenario.domain.wanted_accuracy or 0

    def is_within_reach(accuracy: float) -> bool:
        looser = scenario.model_copy(
            update={"domain": scenario.domain.model_copy(update={"accuracy": accuracy})}
        )
        try:
            mesh = choose_mesh(looser, scene)
        except TooManyCellsError:
            return False
        return not (mesh and obstacle(looser, scene, mesh, resources, options))

    offered = [accuracy for accuracy in OFFERED if accuracy > wanted]
    others = (
        "shorten the duration, use a smaller domain or more workers, or state domain.cell with no accuracy"
    )
    if (best := bisect_left(offered, True, key=is_within_reach)) < len(offered):
        remedy = f"accuracy = {offered[best]:g} is within reach. Or {others}"
    else:
        remedy = f"No accuracy is within reach. Change that, check the units, {others}"
    demands = Demands(scenario, scene)
    finest = min([*demands.largest, *demands.needs(demands.probes, True)], key=lambda each: each.cell.min())
    cause = f"Its smallest cells are for {finest.reason}"
    return RunError(f"domain.accuracy: {100 * wanted:g}% needs {need}. {cause}. {remedy}.")


def model_within_reach(scenario: Scenario, options: RunOptions) -> Model:
    """A new run's model. Raises `RunError` if its accuracy is out of the reach of the workers at hand."""
    return build_model(scenario, choose=partial(_mesh_within_reach, options))


def _mesh_within_reach(options: RunOptions, scenario: Scenario, scene: Scene) -> Mesh | None:
    try:
        mesh = choose_mesh(scenario, scene, with_companion=True)
    except TooManyCellsError as error:
        raise _refusal(scenario, scene, error.need, expected_resources(options), options) from None
    try:
        resources = mesh and expected_resources(options)
    except RunError:
        # A cluster may still be in a queue. The run waits for it, or says what is wrong with it.
        return mesh
    if mesh and resources and (need := obstacle(scenario, scene, mesh, resources, options)):
        raise _refusal(scenario, scene, need, resources, options)
    return mesh

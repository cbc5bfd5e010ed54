"""Whether a response or a strike map goes on from what its store holds."""

from collections.abc import Callable
from typing import Any

from daskem.scenario import Scenario
from daskem.store.result_store import ResultStore


def continues(
    scenario: Scenario, store: ResultStore, overwrite: bool, is_same_kind: Callable[[dict[str, Any]], bool]
) -> bool:
    """Whether the store holds these results, and they are to be kept. Refuses one that may not be replaced.

    `is_same_kind` is given the root's attributes. `overwrite` does not restart unfinished results, since a
    batch job repeats its command as it stands.
    """
    found = store.own_attributes() or {}
    is_same = is_same_kind(found) and not Scenario.from_dict(found["scenario"]).differences(scenario)
    is_kept = is_same and not (overwrite and found["status"] == "complete")
    store.check_replaceable(overwrite or is_kept)
    return is_kept

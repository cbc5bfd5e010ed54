"""A stored response: what users ask of it, and what it refuses."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

from daskem.constants import C0
from daskem.errors import DaskemError, StoreError, call_of
from daskem.io import Location
from daskem.options import RunOptions
from daskem.presenting import Rows, as_html, as_text
from daskem.progress import printing_log
from daskem.responses.linearity import input_current, input_key
from daskem.responses.step_response import StepResponse, UnsettledError
from daskem.responses.step_run import WITHOUT_MAPS, Answer, StepRun, read_step_run
from daskem.responses.storing import StepStore, workers_for
from daskem.runtime.interrupts import Interrupts, reporting_interrupts
from daskem.runtime.main_guard import refuse_unguarded_script
from daskem.scenario import Scenario
from daskem.scenario.base import Part, run_checks
from daskem.scenario.currents import Current, Waveform
from daskem.scenario.scenario import LONGEST_DURATION
from daskem.scenario.units import PositiveTime, show, to_si
from daskem.store.result_store import ResultStore

SHORTEST_FRONT = 0.5
"""As a share of that of the scenario's current, for which the cells were chosen."""
CELLS_PER_WAVELENGTH = 10
MOST_FREQUENCIES = 100_000
PATIENCE = 8
"""A spectrum's run may last this many times the earliest tail, or the scenario's duration if that is more."""


class _Request(Part):
    current: Current
    duration: PositiveTime = Field(le=LONGEST_DURATION)

    def _mistakes(self, *, draft: bool) -> list[str]:
        return run_checks(self, draft=draft)


class Response:
    """A linear scene's probes, voltages and currents, for any current. `daskem.response` makes one.

    Where the stored run is too short for what is asked, it is stepped on, on the workers of the options.
    """

    def __init__(self, location: Location, options: RunOptions, run: StepRun | None = None) -> None:
        self._store, self._options = ResultStore(location, has_fields=False), options
        found = self._store.attributes()
        if "response" not in found:
            raise StoreError(f"{location} holds no response. Make one with {call_of('response')}.")
        if found["status"] != "complete":
            raise StoreError(f"{location} is unfinished. Continue it with {call_of('resume', location)}.")
        self.scenario = Scenario.from_dict(found["scenario"])
        front = input_current(self.scenario).shape.front_time
        self.shortest_front: float = SHORTEST_FRONT * front if front < math.inf else 0
        """The front time in s of the fastest current that it takes."""
        resolved = C0 / (CELLS_PER_WAVELENGTH * found["response"]["cell"])
        highest = min(max(resolved, 1 / front if front else 0), 1 / (CELLS_PER_WAVELENGTH * found["dt"]))
        self.band: tuple[float, float] = 1 / LONGEST_DURATION, highest
        """The lowest and the highest frequency in Hz that it gives."""
        self._identity = self._store.chunks().identity
        self._step, self._estimator = (
            (run.step, run.estimator) if run else read_step_run(StepStore(self._store))
        )

    @property
    def steps(self) -> int:
        """How many its run has taken."""
        return self._step.attributes["steps"]

    def waveforms(
        self, current: Waveform | Mapping[str, Any] | None = None, duration: float | str | None = None
    ) -> xr.DataTree:
        """What a run with this current and duration would record. Both are the scenario's if left out.

        The current is a `daskem.scenario` current, or its table, as in ``{"kind": "iec", "wave": "1/200"}``.
        """
        keys = {
            "current": input_current(self.scenario) if current is None else current,
            "duration": self.scenario.duration if duration is None else duration,
        }
        asked = _Request.from_dict(keys, source="waveforms")
        if (front := asked.current.shape.front_time) < self.shortest_front:
            raise DaskemError(
                f"current: its front of {show(front, 's', 3)} is faster than this response resolves, which "
                f"is {show(self.shortest_front, 's', 3)}. Make a response with this current in the scenario."
            )
        tree = self._answer(lambda step: step.waveforms(asked.current, asked.duration), asked.duration)
        changes = {str(input_key(self.scenario)): asked.current.to_dict(), "duration": asked.duration}
        scenario = self.scenario.changed(changes | WITHOUT_MAPS)
        if self._estimator:
            self._estimator.add_to(tree, scenario)
        return self._described(tree, scenario)

    def spectrum(self, frequencies: Sequence[float | str] | np.ndarray | float | str) -> xr.DataTree:
        """The transfer functions per ampere, for exp(+jωt), at frequencies in Hz or as in "1 MHz"."""
        hertz = self._checked(frequencies)
        longest = max(self.scenario.duration, PATIENCE * self._step.earliest_tail)
        return self._described(self._answer(lambda step: step.spectrum(hertz), longest), self.scenario)

    def _checked(self, frequencies: Any) -> np.ndarray:
        given = np.atleast_1d(np.asarray(frequencies, object))
        try:
            if given.ndim > 1 or not 1 <= len(given) <= MOST_FREQUENCIES:
                raise ValueError(f"give a list of 1 to {MOST_FREQUENCIES:,}.")
            hertz = np.array([float(to_si(frequency, "Hz")) for frequency in given])
        except (TypeError, ValueError) as error:
            problem = error if isinstance(error, ValueError) else "give real numbers in Hz."
            raise DaskemError(f"frequencies: {problem}") from None
        low, high = self.band
        for frequency in hertz[~((low <= hertz) & (hertz <= high))][:1]:
            remedy = "Use smaller cells, or drop it." if frequency > high else "Drop it."
            raise DaskemError(f"frequency {frequency:g} Hz is outside the band, {self._band()}. {remedy}")
        return hertz

    def _answer(self, question: Callable[[StepResponse], Answer], longest: float) -> Answer:
        with suppress(UnsettledError):
            return question(self._step)
        refuse_unguarded_script()
        store, options = self._store, self._options
        with (
            printing_log() if options.progress else nullcontext(),
            reporting_interrupts(store.location),
            workers_for(store, options) as pool,
            store.lease,
            Interrupts() as interrupts,
        ):
            if store.chunks().identity != self._identity:
                raise StoreError(f"{store.location} was replaced after it was opened. Open it again.")
            run = StepRun(inner := StepStore(store), pool, interrupts)
            run.resume()
            answer = run.answer(question, longest)
            self._step, self._estimator = run.step, run.estimator
            inner.show_progress()
        return answer

    def _described(self, tree: xr.DataTree, scenario: Scenario) -> xr.DataTree:
        run = {key: self._step.attributes[key] for key in ("cells", "steps", "dt", "stepping_seconds")}
        tree.attrs = {"status": "complete", "scenario": scenario.to_dict(), **run}
        return tree

    def _band(self) -> str:
        return " to ".join(show(frequency, "Hz", 3) for frequency in self.band)

    def _rows(self) -> Rows:
        return [
            ("Store", str(self._store.location)),
            ("Stepped", f"{show(self.steps * self._step.dt, 's', 3)}, in {self.steps:,} steps"),
            ("Fronts", f"{show(self.shortest_front, 's', 3)} or longer"),
            ("Band", self._band()),
        ]

    def __repr__(self) -> str:
        return as_text(self._rows())

    def _repr_html_(self) -> str:
        return as_html("Response", self._rows())


def open_response(url: str | os.PathLike[str], **options: Any) -> Response:
    """Open a stored response, with no cluster. `options` are those of `daskem.RunOptions`."""
    chosen = RunOptions.from_keywords(options)
    return Response(Location(url, chosen.storage_options), chosen)

"""What keeps a scene's outputs from being linear in one current."""

from collections.abc import Iterator

from daskem.scenario import Channel, Scenario
from daskem.scenario.circuits import LumpedPart
from daskem.scenario.currents import Waveform
from daskem.scenario.messages import KeyPath, place
from daskem.scenario.wires import OverheadLine


def nonlinear_parts(scenario: Scenario) -> Iterator[str]:
    """A problem, as `ScenarioError` lists them, for each part under which superposition fails."""
    found: list[tuple[KeyPath, str]] = [
        (("parts", n), "arrester") for n, part in enumerate(scenario.parts) if part.arrester
    ]
    for n, wire in enumerate(scenario.wires):
        if isinstance(wire, OverheadLine):
            found += [(("wires", n), "ionisation")] if wire.ionisation else []
            for m, conductor in enumerate(wire.conductors):
                keys = (key for key in ("arrester", "insulator") if getattr(conductor, key))
                found += [(("wires", n, "conductors", m), key) for key in keys]
    for location, key in found:
        problem = "it is nonlinear, so each stroke needs its own run. Remove it, or use a sweep."
        yield f"{place(scenario, location, key)}: {problem}"


def independent_sources(scenario: Scenario, *, besides: int | None = None) -> Iterator[str]:
    """A problem for each source in `parts`, but for the current of the part with the index `besides`."""
    for n, part in enumerate(scenario.parts):
        for key in ("voltage", "current"):
            if getattr(part, key) and (key, n) != ("current", besides):
                yield (
                    f"{place(scenario, ('parts', n), key)}: it is a source of its own. "
                    "Remove it, and add its own run's waveforms to the others."
                )


def input_key(scenario: Scenario) -> str | None:
    """The key of the current that a response varies: the channel's, or with no channel a part's."""
    parts = [f"parts[{n}]" for n, part in enumerate(scenario.parts) if part.current]
    return next((f"{key}.current" for key in (*scenario.keyed_channels, *parts)), None)


def input_current(scenario: Scenario) -> Waveform:
    """The current at the `input_key`."""
    sources: tuple[Channel | LumpedPart, ...] = (*scenario.channels, *scenario.parts)
    return next(source.current for source in sources if source.current)


def problems_of_response(scenario: Scenario) -> Iterator[str]:
    """All that keeps a scenario's waveforms from being a convolution of one current."""
    yield from nonlinear_parts(scenario)
    first_source = next((n for n, part in enumerate(scenario.parts) if part.current), None)
    yield from independent_sources(scenario, besides=None if scenario.channels else first_source)
    if not input_key(scenario):
        yield "channel: missing, so there is no current to respond to. Add it, or a part with a current."
    if len(scenario.channels) > 1:
        yield "channel: each of several has a current of its own. Find each one's response, and add them."
    for key, channel in scenario.keyed_channels.items():
        if not channel.is_time_invariant:
            yield (
                f'{key}.model: the front of "{channel.model}" cuts the current off, so it has no transfer '
                'function. Use "tl", "mtll" or "mtle", or a sweep.'
            )
        if channel.direction == "down":
            yield (
                f"{key}.direction: a downward wave is modelled only for slow currents, and a response's run "
                "is driven by a step. Use a sweep."
            )
    if not (scenario.probes or scenario.probe_lines or scenario.voltages or scenario.currents):
        yield "probes: there are none, and no voltages or currents. A response keeps only those. Add one."

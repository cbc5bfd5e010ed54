"""A scenario's plain values, reached by keys such as ``channel.at`` or ``probes[0].z``."""

import re
from collections.abc import Iterator
from typing import Any

from daskem.errors import ScenarioError
from daskem.scenario.messages import suggest


def find(values: dict[str, Any], key: str) -> tuple[Any, str | int]:
    """The table or list that holds a key's value, and the value's place in it."""
    *way, last = [
        int(index) if index else name for name, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", key)
    ] or [""]
    holder: Any = values
    try:
        for step in way:
            holder = holder[step]
        if not isinstance(holder, dict if isinstance(last, str) else list):
            raise TypeError
        if isinstance(last, int):
            holder[last]
    except (KeyError, IndexError, TypeError) as error:
        remedy = (
            suggest(str(error.args[0]), list(holder)) if isinstance(error, KeyError) else "Check the key."
        )
        raise ScenarioError([f"{key}: the scenario has no such key. {remedy}"]) from None
    return holder, last


def differences(one: Any, other: Any, key: str = "") -> Iterator[str]:
    """The keys whose values differ. A file's path is not compared, since files move."""
    if isinstance(one, dict) and isinstance(other, dict):
        for name in (one | other).keys() - {"file"}:
            yield from differences(one.get(name), other.get(name), f"{key}.{name}".removeprefix("."))
    elif _holds_tables(one) and _holds_tables(other) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(*pair, f"{key}[{index}]")
    elif one != other:
        yield key


def _holds_tables(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)

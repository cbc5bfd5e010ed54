"""The findings of Pydantic and of the TOML parser, reworded as ``place: what is wrong. What to do.``"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from daskem.scenario.urls import without_credentials

KeyPath = tuple[str | int, ...]
"""The keys and indices that lead from a scenario to one of its values."""

_LIMITS = {
    "greater_than": "above {gt:g}",
    "greater_than_equal": "of {ge:g} or more",
    "less_than": "below {lt:g}",
    "less_than_equal": "of {le:g} or less",
}
_EXPECTED = {
    "bool": "true or false",
    "dict": "a table of keys",
    "float": "a number",
    "finite": "a finite number",
    "int": "a whole number",
    "model": "a table of keys",
    "string": "text in quotes",
    "tuple": "a list in square brackets, or tables under [[double brackets]]",
}


def suggest(word: Any, choices: Iterable[str]) -> str:
    """The remedy for a word that is not among the choices."""
    known = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(word).casefold(), known, n=1):
        return f'Did you mean "{known[close[0]]}"?'
    return f"Use one of: {', '.join(known.values())}."


class Selection(tuple):
    """Some entries of one of a scenario's lists. Their places keep the `numbers` that the user knows."""

    numbers: list[int]

    @classmethod
    def of(cls, entries: Mapping[int, Any]) -> Self:
        selection = cls(entries.values())
        selection.numbers = list(entries)
        return selection


def place(root: BaseModel, location: KeyPath, key: str = "") -> str:
    """A place as users know it, such as ``probes[0] "street".z``."""
    return _follow(root, (*location, key) if key else location)[0]


def explain(details: Sequence[ErrorDetails], draft: BaseModel) -> Iterator[str]:
    """One line for each mistake. `draft` holds whatever was valid."""
    parents = {detail["loc"][:n] for detail in details for n in range(len(detail["loc"]))}
    for detail in details:
        # A list whose items are bad is also called too short.
        if detail["type"] != "too_short" or detail["loc"] not in parents:
            where, table = _follow(draft, detail["loc"])
            yield f"{where}: {_reword(detail, table)}"


def explain_toml(finding: str, text: str) -> str:
    """Names the character at fault if it only looks right, as those that word processors put in do."""
    remedy = 'Write units in quotes, as in "20 us", and paths with /.'
    if at := re.search(r"line (\d+), column (\d+)", finding):
        found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if found == "\0":
            remedy = "The file is not UTF-8 text. Save it as UTF-8."
        elif not found.isascii() and not found.isalnum():
            name = unicodedata.name(found, repr(found)).lower()
            remedy = f"The character there is a {name}. Type plain spaces, straight quotes and hyphens."
    return f"not valid TOML: {finding}. {remedy}"


def _follow(root: BaseModel, location: KeyPath) -> tuple[str, type[BaseModel]]:
    """The place, and the kind of the last table on the way to it."""
    text, table = "", type(root)
    node: Any = root
    for depth, step in enumerate(location):
        if isinstance(node, BaseModel):
            table = type(node)
            if step in (vars(node).get("kind"), table.__name__) and step not in table.model_fields:
                continue  # pydantic names the member of a union
            node = vars(node)
        if isinstance(step, int):
            number = node.numbers[step] if isinstance(node, Selection) else step
            node = node[step] if isinstance(node, tuple) and step < len(node) else None
            name = getattr(node, "name", None)
            text += f'[{number}] "{name}"' if name else f"[{number}]"
        elif step != "[key]":
            node = node.get(step) if isinstance(node, dict) else None
            text += "." * (depth > 0) + (step if step.isprintable() else repr(step))
    return text or table.__name__.lower(), table


def _reword(detail: ErrorDetails, table: type[BaseModel]) -> str:
    kind, context, value = detail["type"], detail.get("ctx", {}), _quote(detail["input"])
    key = detail["loc"][-1] if detail["loc"] else ""
    field = table.model_fields.get(str(key))
    meaning = f" {field.description}" if field and field.description else ""
    match kind:
        case "value_error":
            return str(context["error"])
        case "extra_forbidden":
            return f"unknown key. {suggest(key, table.model_fields)}"
        case "missing" if isinstance(key, int):
            return f"missing, since {value} is too short. Add a value."
        case "missing":
            return f"missing. Add it.{meaning}"
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"{value} is not a choice. {suggest(detail['input'], choices)}"
        case "union_tag_invalid":
            choices = context["expected_tags"].replace("'", "").split(", ")
            return f"kind = {_quote(context['tag'])} is not a choice. {suggest(context['tag'], choices)}"
        case "union_tag_not_found":
            return 'the kind is missing. Add one, such as kind = "heidler".'
        case "too_short":
            return f"{value} is too short. Give at least {context['min_length']}."
        case "too_long":
            return f"{context['actual_length']} items are too many. Give at most {context['max_length']}."
    if kind in _LIMITS:
        return f"{value} is out of range. Give a value {_LIMITS[kind].format(**context)}.{meaning}"
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return f"{value} is the wrong kind of value. Give {expected}."
    return f"{value} is not valid. {detail['msg']}."


def _quote(value: Any) -> str:
    value = without_credentials(value)
    text = f"{value:g}" if isinstance(value, float) else json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."

"""What every part of a scenario shares: it is frozen, knows its keys and reports all its mistakes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PlainSerializer,
    SerializationInfo,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from daskem.errors import ScenarioError
from daskem.scenario.messages import KeyPath, explain, place
from daskem.scenario.urls import hide_credentials, is_url, without_credentials

Problems = Iterator[tuple[str, str]]
"""What a check yields: the key at fault, or "" for the whole table, and what is wrong with its remedy."""

LONGEST_NAME = 100
WITH_CREDENTIALS = {"credentials": True}
"""The context of a `model_dump` that stays in this process, and whose URLs must still work."""

_SCHEMA_LIMITS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


def _spell_limits(schema: Any) -> None:
    """Pydantic leaves a limit on a quantity under its own name, which editors do not know."""
    if isinstance(schema, dict):
        for key in schema.keys() & _SCHEMA_LIMITS.keys():
            schema[_SCHEMA_LIMITS[key]] = schema.pop(key)
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            _spell_limits(item)


class Part(BaseModel):
    """A table of the scenario file.

    A method ``check_*(self, scenario) -> Problems`` runs whenever a scenario that holds the part is built.
    It runs even if other keys are bad, and ends quietly where it reads one of them. So a check should test
    one thing.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, json_schema_extra=_spell_limits
    )
    _stands_alone: ClassVar[bool] = False
    """Whether the part is of use outside a scenario, so that its checks must run when it is built."""

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise self._all_problems(error, keys, {}, type(self).__name__) from None
        if self._stands_alone and (mistakes := run_checks(self, draft=False)):
            raise ScenarioError(mistakes, type(self).__name__)

    # Tells pydantic not to call this for nested tables, whose errors must reach the top with their places.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def from_dict(cls, keys: Mapping[str, Any], folder: Path | None = None, source: str = "scenario") -> Self:
        """Build from plain values. With a `folder`, the files named must exist, and are relative to it."""
        context = {"folder": folder}
        try:
            return cls.model_validate(keys, context=context)
        except ValidationError as error:
            raise cls._all_problems(error, keys, context, source) from None

    def to_dict(self) -> dict[str, Any]:
        """Plain values in SI units, defaults included."""
        return self.model_dump(mode="json", exclude_none=True)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some keys changed."""
        return type(self)(**(dict(self) | changes))

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for key, value in super().__repr_args__():
            yield key, without_credentials(value) if isinstance(value, str) else value

    def _mistakes(self, *, draft: bool) -> list[str]:
        """The mistakes that lie between keys. Only a whole scenario can find them."""
        return []

    @classmethod
    def _all_problems(cls, error: ValidationError, keys: Any, context: dict, source: str) -> ScenarioError:
        details = error.errors()
        cause = details[0].get("ctx", {}).get("error")
        if isinstance(cause, ScenarioError) and not details[0]["loc"]:
            problems = cause.problems
        else:
            draft = cls.model_validate(keys, context=context | {"draft": True})
            problems = [*explain(details, draft), *draft._mistakes(draft=True)]
        return ScenarioError(hide_credentials(problems, keys), source)

    @model_validator(mode="wrap")
    @classmethod
    def _check(cls, keys: Any, handler: ModelWrapValidatorHandler["Part"], info: ValidationInfo) -> "Part":
        if (info.context or {}).get("draft"):
            with suppress(ValidationError):
                return handler(keys)
            return cls._draft(keys, info.context)
        part = handler(keys)
        if mistakes := part._mistakes(draft=False):
            raise ScenarioError(mistakes)
        return part

    @classmethod
    def _draft(cls, keys: Any, context: Any) -> Self:
        """An instance that lacks its bad keys, so that the others can still be checked."""
        draft: Any = cls.model_construct()
        if not isinstance(keys, Mapping):
            vars(draft).clear()
            return draft
        for key in keys.keys() & cls.model_fields.keys():
            vars(draft).pop(key, None)
            with suppress(ValidationError):
                [vars(draft)[key]] = _adapter(cls, key).validate_python([keys[key]], context=context)
        return draft


@cache
def _adapter(part: type[Part], key: str) -> TypeAdapter:
    part.model_rebuild()  # resolves the names in a part that holds its own kind
    field = part.model_fields[key]
    item: Any = Annotated[field.annotation, *field.metadata, Field(discriminator=field.discriminator)]
    # A list of one, since a bare model would refuse the configuration.
    return TypeAdapter(list[item], config=ConfigDict(allow_inf_nan=False))


def run_checks(scenario: Part, *, draft: bool) -> list[str]:
    """Run the checks of every part. In a draft, reading a bad key raises AttributeError."""
    found = []
    for location, part in _parts(scenario, ()):
        for check in _checks(type(part)):
            with suppress(*[AttributeError] * draft):
                for key, message in getattr(part, check)(scenario):
                    found.append(f"{place(scenario, location, key)}: {message}")
    return found


@cache
def _checks(part: type[Part]) -> list[str]:
    return [name for name in dir(part) if name.startswith("check_")]


def _parts(value: Any, location: KeyPath) -> Iterator[tuple[KeyPath, Part]]:
    if isinstance(value, Part):
        yield location, value
        value = vars(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _parts(item, (*location, key))
    elif isinstance(value, tuple) and value and isinstance(value[0], Part):
        for index, item in enumerate(value):
            yield from _parts(item, (*location, index))


def _printable(name: str) -> str:
    # No-break spaces come with pasted text, and Persian and emoji need the zero-width joiners.
    visible = re.sub("[\xa0\u202f\u200c\u200d]", " ", name)
    if not visible.strip() or not visible.isprintable() or len(name) > LONGEST_NAME:
        raise ValueError(f"{name[:LONGEST_NAME]!r} is no name. Use 1 to {LONGEST_NAME} printable characters.")
    return name


def _safe_as_folder(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .=+-]*[\w+-])?", name) or name.casefold() == "zarr.json":
        raise ValueError(
            f'"{name}" cannot name a folder in the store. '
            "Start with a letter or digit, and use only those, spaces and _ - + = ."
        )
    return name


def locate(file: Any, info: ValidationInfo) -> Any:
    """A file's absolute path, so that it holds on any worker and from any folder."""
    if not isinstance(file, str | Path) or "://" in str(file):
        return file
    if is_url(str(file)):
        raise ValueError(
            f'"{without_credentials(str(file))}" was given with one slash. Give text with "://".'
        )
    folder = (info.context or {}).get("folder")
    path = (folder or Path()).absolute() / Path(file).expanduser()
    if folder and not path.exists():
        raise ValueError(f'there is no file "{path}". Give its path from the scenario file\'s folder.')
    return str(path)


def _public_file(file: str, info: SerializationInfo) -> str:
    """A scenario is stored with its results, which others may read."""
    return file if info.context == WITH_CREDENTIALS else without_credentials(file)


Name = Annotated[str, AfterValidator(_printable)]
FolderName = Annotated[Name, AfterValidator(_safe_as_folder)]
File = Annotated[str, BeforeValidator(locate), PlainSerializer(_public_file, when_used="json")]

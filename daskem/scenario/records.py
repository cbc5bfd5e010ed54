"""Reading a measured current from a table of text."""

from typing import Any

from pydantic import ValidationInfo


def inline_record(keys: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    if "file" in keys:
        raise ValueError("files of currents cannot be read yet. Give times and values.")
    return keys

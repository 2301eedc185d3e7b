"""The data files that ship with nsysup."""

import json
from functools import cache
from pathlib import Path
from typing import Any


def folder() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "manifests" if (package / "manifests").is_dir() else package.parent / "manifests"


@cache
def load(name: str) -> Any:
    return json.loads((folder() / f"{name}.json").read_bytes())


def render(document: dict[str, Any]) -> bytes:
    """JSON with one list item a line, so that an update reads well as a diff."""

    def value_of(value: Any) -> str:
        if not isinstance(value, list) or not value:
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(item, separators=(",", ":")) for item in value) + "\n]"

    fields = ",\n".join(f"{json.dumps(key)}: {value_of(value)}" for key, value in document.items())
    return f"{{\n{fields}\n}}\n".encode()

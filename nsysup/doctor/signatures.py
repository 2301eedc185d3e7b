"""The ways in which each fault is worded. They are data, in manifests/signatures.json."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from nsysup.system import manifest


class Signature(NamedTuple):
    id: str
    words: tuple[bytes, ...]  # All stand in any match. The first is the rarest.
    pattern: str
    severity: str | None


class Match(NamedTuple):
    signature: Signature
    id: str
    start: int
    end: int
    details: dict[str, str]


@cache
def load() -> list[Signature]:
    return [
        Signature(row["id"], tuple(row["words"].encode().split()), row["pattern"], row.get("severity"))
        for row in manifest.load("signatures")["signatures"]
    ]


def matches(text: str, signatures: list[Signature]) -> Iterator[Match]:
    """Search text that is lower-case, with straight quotes and single spaces."""
    for decoy in manifest.load("signatures")["decoys"]:
        text = re.sub(decoy, lambda decoy_match: "~" * len(decoy_match[0]), text)
    for signature in signatures:
        for hit in re.finditer(signature.pattern, text):
            details = {name: value for name, value in hit.groupdict().items() if value}
            finding_id = signature.id
            if error_word := details.get("cupti"):
                if (error := _cupti_error(error_word.upper())) is None:
                    continue
                details["cupti"], finding_id = error
            yield Match(signature, finding_id, hit.start(), hit.end(), details)


class _CuptiError(NamedTuple):
    full_name: str
    finding_id: str


def _cupti_error(word: str) -> _CuptiError | None:
    """Look up an error that a program gave by number or by name."""
    errors = manifest.load("signatures")["cupti_errors"]
    # A name may run into the next line's first word, or be cut short by a wrap.
    if known := [row for row in errors if word == str(row[0]) or word.startswith(row[1])]:
        number, name, finding_id = max(known, key=lambda row: len(row[1]))
        return _CuptiError(f"CUPTI_ERROR_{name} ({number})", finding_id)
    if any(name.startswith(word) for _, name, _ in errors):
        return None
    return _CuptiError(f"error {word}" if word.isdigit() else f"CUPTI_ERROR_{word}", "cupti-error")

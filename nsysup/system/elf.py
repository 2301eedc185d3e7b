"""Which processor a binary was built for, and which library it lacks."""

import re
from pathlib import Path

from nsysup.system.arch import ARCHES, Arch

HEADER_SIZE = 20


def machine_in(header: bytes) -> int | None:
    """The ELF machine number in a file's first bytes, or None if it is not ELF."""
    if len(header) < HEADER_SIZE or not header.startswith(b"\x7fELF"):
        return None
    return int.from_bytes(header[18:20], "little" if header[5] == 1 else "big")


def machine_of(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            return machine_in(file.read(HEADER_SIZE))
    except OSError:
        return None


def arch_for(machine: int | None) -> Arch | None:
    return next((arch for arch in ARCHES if arch.elf_machine == machine), None)


def describe(machine: int) -> str:
    return str(arch_for(machine) or f"ELF machine {machine}")


def missing_library(output: str) -> str | None:
    """Return the library that the dynamic loader says it could not find."""
    match = re.search(r"(\S+): cannot open shared object file", output)
    return match[1] if match else None

#!/usr/bin/env python3
"""Add to manifests/api-indexes.json what real CUPTI libraries call each API index.

No GPU is needed, but have a libcuda.so.1 on LD_LIBRARY_PATH: CUPTI 13.2.86 crashes without one.

With no argument, pip fetches one wheel for each CUDA release that the table lacks. An argument is
an nsys target folder, whose bundled libcupti.so.X.Y files reach back before there were wheels.
"""

import ctypes
import itertools
import json
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from nsysup.catalog import storage
from nsysup.sources.pip import requirement_for
from nsysup.system import manifest
from nsysup.system.arch import X86_64
from nsysup.tools.cupti import CUPTI
from nsysup.tools.spec import Spec
from nsysup.versions import Version, dotted, numbers

DOMAINS = {"driver": 1, "runtime": 2}
FIRST_WHEEL = (11, 7)
TABLE = manifest.folder() / "api-indexes.json"


def names_in(library: Path) -> dict[str, dict[int, str]]:
    cupti = ctypes.CDLL(str(library))
    by_domain: dict[str, dict[int, str]] = {domain: {} for domain in DOMAINS}
    for domain, number in DOMAINS.items():
        for index in itertools.count(1):
            name = ctypes.c_char_p()
            if cupti.cuptiGetCallbackName(number, index, ctypes.byref(name)) != 0:
                break
            if name.value:
                by_domain[domain][index] = name.value.decode()
    return by_domain


def from_wheel(level: Version, folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(folder)]
    subprocess.run([*pip, requirement_for(Spec(CUPTI, level))], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        return Path(wheel.extract(next(name for name in wheel.namelist() if "/libcupti.so" in name), folder))


def main() -> None:
    table = json.loads(TABLE.read_text()) if TABLE.exists() else {"read_from": [], "driver": [], "runtime": []}
    levels = set(map(numbers, table["read_from"]))
    libraries = {
        level: Path(folder, name).absolute()
        for folder in sys.argv[1:]
        for level, name in CUPTI.slots(path.name for path in Path(folder).iterdir()).items()
    }
    with tempfile.TemporaryDirectory() as scratch:
        released = {release.version[:2] for release in storage.shipped().releases_of(CUPTI, X86_64)}
        for level in sorted(released - levels - set(libraries)):
            if level >= FIRST_WHEEL:
                libraries[level] = from_wheel(level, Path(scratch, dotted(level)))
        for level, library in sorted(libraries.items()):
            with ProcessPoolExecutor(1) as fresh_process:  # Two CUPTIs cannot share one.
                by_domain = fresh_process.submit(names_in, library).result()
            for domain, names in by_domain.items():
                rows = {row[0]: row for row in table[domain]}
                for index, name in names.items():
                    if index not in rows or level < numbers(rows[index][2]):
                        rows[index] = [index, name, dotted(level)]
                table[domain] = sorted(rows.values())
            print(dotted(level), *(f"{domain} up to {max(names)}" for domain, names in by_domain.items()))
    table["read_from"] = [dotted(level) for level in sorted(levels | set(libraries))]
    TABLE.write_bytes(manifest.render(table))


if __name__ == "__main__":
    main()

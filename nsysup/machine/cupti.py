"""Which CUPTI a library on this machine is. Its own name gives only a year, or a major version."""

import re
import sys
from pathlib import Path

from nsysup import process
from nsysup.files import names_in, text_of
from nsysup.machine.driver import TIMEOUT
from nsysup.settings import Settings
from nsysup.versions import Version, numbers

_ASK = """
import ctypes, sys
number = ctypes.c_uint()
ctypes.CDLL(sys.argv[1]).cuptiGetVersion(ctypes.byref(number))
print(number.value)
"""
# cuptiGetVersion's answers under CUDA 12, from cupti_version.h.
_CUDA_12_MINOR = {19: 0, 20: 2, 21: 3, 22: 4, 23: 5, 24: 6, 26: 8, 27: 9, 28: 9}
_IN_RECORDS = re.compile(r'cuda[-_]cupti(?:[\w-]*?-|"[^}]*?"version"\s*:\s*")([0-9]{2}\.[0-9]+\.[0-9]+)')


def version_of(library: Path, settings: Settings) -> Version | None:
    """From the records of whatever installed it (redist, pip, conda, the toolkit), else from the library."""
    library = library.resolve()
    for folder in library.parents[:6]:
        inner = library.relative_to(folder)
        names = [folder.name, *names_in(folder / "conda-meta"), text_of(folder / "version.json")]
        if inner.parts[0] == "nvidia":
            names += [entry for entry in names_in(folder) if str(inner) in text_of(folder / entry / "RECORD")]
        if match := _IN_RECORDS.search("\n".join(names)):
            return numbers(match[1])
    if match := re.fullmatch(r"libcupti(?:-sbsa)?\.so\.([0-9]{2}\.[0-9]+(?:\.[0-9]+)?)", library.name):
        return numbers(match[1])
    answer = process.run([sys.executable, "-I", "-S", "-c", _ASK, library], settings.environ, timeout=TIMEOUT)
    number = int(answer.stdout) if answer.stdout.strip().isdecimal() else 0
    if number >= 130000:
        return number // 10000, number // 100 % 100
    return (12, _CUDA_12_MINOR[number]) if number in _CUDA_12_MINOR else None

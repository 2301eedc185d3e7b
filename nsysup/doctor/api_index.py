"""What an "Unknown driver API function index" stands for."""

from typing import NamedTuple

from nsysup.catalog.catalog import Catalog
from nsysup.system import manifest
from nsysup.system.arch import Arch
from nsysup.tools.nsys import NSYS
from nsysup.versions import Version, dotted, numbers


class Explanation(NamedTuple):
    sentence: str
    cuda: Version | None  # The level that an nsys must know to read the index.


def explain(domain: str, index: int, catalog: Catalog, arch: Arch) -> Explanation:
    table = manifest.load("api-indexes")
    oldest, newest = table["read_from"][0], table["read_from"][-1]
    name = f"{domain.capitalize()} API index {index}"
    rows = {number: (function, since) for number, function, since in table[domain]}
    if index > max(rows):
        sentence = f"{name} is past nsysup's table, which ends with CUDA {newest}: it is newer still"
        return Explanation(sentence, numbers(newest))
    if index not in rows:
        return Explanation(f"{name} has no name in any CUPTI up to CUDA {newest}", None)
    function, since = rows[index]
    cuda = numbers(since)
    sentence = f"{name} is {function}, from CUDA {since}{' or earlier' if since == oldest else ''}"
    # Only levels that are known, since this is a promise.
    with_known_level = (release for release in catalog.releases_of(NSYS, arch) if not release.cuda_estimated)
    if first := next((release for release in with_known_level if (release.cuda or ()) >= cuda), None):
        sentence += f"; the oldest nsys known to read it is {dotted(first.version)}"
    return Explanation(sentence, cuda)

"""What an "Unknown driver API function index" stands for."""

from nsysup import manifest
from nsysup.catalog.catalog import Catalog
from nsysup.platforms import NSYS, Arch
from nsysup.versions import Version, dotted, numbers


def explain(domain: str, index: int, catalog: Catalog, arch: Arch) -> tuple[str, Version | None]:
    """A sentence about the index, and the CUDA level that an nsys must know to read it."""
    table = manifest.load("api-indexes")
    oldest, newest = table["read_from"][0], table["read_from"][-1]
    name = f"{domain.capitalize()} API index {index}"
    row = next((row for row in table[domain] if row[0] == index), None)
    if row is None and index > table[domain][-1][0]:
        return f"{name} is past nsysup's table, which ends with CUDA {newest}: it is newer still", numbers(newest)
    if row is None:
        return f"{name} has no name in any CUPTI up to CUDA {newest}", None
    cuda = numbers(row[2])
    sentence = f"{name} is {row[1]}, from CUDA {row[2]}{' or earlier' if row[2] == oldest else ''}"
    # Only levels that are known, since this is a promise.
    able = (each for each in catalog.of(NSYS, arch) if not each.cuda_estimated and (each.cuda or ()) >= cuda)
    if first := next(able, None):
        sentence += f"; the oldest nsys known to read it is {dotted(first.version)}"
    return sentence, cuda

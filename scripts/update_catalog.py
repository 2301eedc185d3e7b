#!/usr/bin/env python3
"""Add what NVIDIA's indexes (or NSYSUP_MIRROR's) list to manifests/releases.json, or to the file given."""

import sys
from pathlib import Path

from nsysup.catalog import storage
from nsysup.catalog.catalog import Catalog
from nsysup.catalog.refresh import refresh
from nsysup.cli.context import start
from nsysup.system import manifest


def main() -> int:
    result = refresh(storage.shipped(), start().settings)
    for name, error in result.failed.items():
        print(f"skipped {name}: {error.message}", file=sys.stderr)
    for file in result.conflicts:
        print(f"an index gives another SHA-256 for {file}; the known one stays", file=sys.stderr)
    path = Path(sys.argv[1]) if sys.argv[1:] else manifest.folder() / "releases.json"
    path.write_bytes(storage.render(Catalog(result.catalog.releases.values(), result.catalog.toolkits.values())))
    print(f"{len(result.new)} new releases in {path}")
    return 0 if result.read else 1


if __name__ == "__main__":
    sys.exit(main())

"""What pip recorded about a package that it installed."""

import os
from pathlib import Path


def recorded_files(dist_info: Path) -> list[Path]:
    """Return the absolute paths of the package's files."""
    from importlib.metadata import PathDistribution  # Slow to import, and most machines never need it.

    files = PathDistribution(dist_info).files or []
    return [Path(os.path.normpath(dist_info.parent / file)) for file in files]

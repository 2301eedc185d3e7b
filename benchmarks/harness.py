"""What the benchmarks share: timing sides in turn, and printing ratios against their targets."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from scripts.bootstrap import CHECKOUT, make_environment

Argv = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Bench:
    """nsysup installed as users have it, with an empty home and no reach beyond loopback."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        programs = make_environment(folder / "venv", str(CHECKOUT))
        self.nsysup, self.python = programs / "nsysup", programs / "python"
        self.store = folder / "store"
        self.environ = {
            "PATH": f"{self.store}/shims:/usr/bin:/bin",
            "HOME": f"{folder}/home",
            "NSYSUP_ROOT": str(self.store),
            "NSYSUP_SITE_ROOT": str(self.store),
            "NSYSUP_MIRROR": f"{folder}/no-mirror",
        }

    def run(self, argv: Argv, memory: bool = False) -> Cost:
        # GNU time, because a child of ours would start its peak from our own size.
        report = self.folder / "peak"
        command = ["/usr/bin/time", "-f", "%M", "-o", report, *argv] if memory else argv
        with tempfile.TemporaryFile() as said:
            start = time.perf_counter()
            status = subprocess.call(command, env=self.environ, cwd=self.folder, stdout=said, stderr=said)
            seconds = time.perf_counter() - start
            if status:
                said.seek(0)
                sys.exit(f"{argv} failed:\n{said.read().decode(errors='replace')[-2000:]}")
        return Cost(seconds, int(report.read_text()) * 1024 / 1e6 if memory else 0)

    def in_turn(
        self, sides: Mapping[str, Argv], rounds: int, before: Callable[[], object] = lambda: None, memory: bool = False
    ) -> dict[str, Cost]:
        """Each side's median time and highest peak. Taking turns spreads the machine's noise over all."""
        costs: dict[str, list[Cost]] = {name: [] for name in sides}
        for _ in range(rounds):
            for name, argv in sides.items():
                before()
                costs[name].append(self.run(argv, memory))
        return {
            name: Cost(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))
            for name, runs in costs.items()
        }

    def clear(self, *names: str) -> None:
        subprocess.run(["rm", "-rf", *names], cwd=self.folder, check=True)
        os.sync()


@contextmanager
def bench() -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="nsysup-bench-", dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        yield Bench(Path(name))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)

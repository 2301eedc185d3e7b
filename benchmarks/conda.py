"""An install from conda-forge against `micromamba create`. Needs micromamba.

python -m benchmarks.conda
"""

import os
import shutil
import sys

from benchmarks.harness import Argv, Bench, bench, row

ROUNDS = 5
# What nsysup is asked for, and the package that holds it. The last is so small that the client's start is all its time.
CASES = {
    "ncu@2025.2.1": "nsight-compute=2025.2.1.3",
    "2025.2.1": "nsight-compute=2025.2.1.3",
    "cupti@12.4": "cuda-cupti=12.4.127",
}


def compare(machine: Bench, micromamba: str, spec: str, package: str) -> None:
    create: Argv = [micromamba, "create", "-y", "-p", machine.folder / "env", "--no-deps", "--override-channels"]
    sides: dict[str, Argv] = {
        "ours": [machine.nsysup, "install", spec, "--source", "conda"],
        "theirs": [*create, "-c", "conda-forge", package],
    }
    ours, theirs = machine.in_turn(sides, ROUNDS, lambda: machine.clear("store", "home", "env")).values()
    row(f"`{spec}`", f"{ours.seconds:.1f} s", f"{theirs.seconds:.1f} s", f"{ours.seconds / theirs.seconds:.2f}x")


def main() -> None:
    micromamba = shutil.which("micromamba") or sys.exit("This benchmark needs micromamba on PATH.")
    with bench() as machine:
        # The client needs this machine's proxy and certificates, but must start with no cache.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MAMBA_", "CONDA_"))}
        machine.environ = inherited | machine.environ | {"MAMBA_EXE": micromamba}
        row("Cold install", "nsysup", "`micromamba create`", "Ratio")
        for spec, package in CASES.items():
            compare(machine, micromamba, spec, package)


if __name__ == "__main__":
    main()

"""The shim against mise's and pyenv's, and everyday commands against importing click.

python -m benchmarks.startup        needs micromamba, for mise, and pyenv on PATH
"""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import Argv, Bench, bench, row
from nsysup.store.store import Store
from nsysup.system.arch import X86_64
from nsysup.tools.nsys import NSYS
from tests.support import binaries

VERSION = "2031.1.1.10"


def put_program(path: Path) -> Path:
    """`true` stands in for nsys, so that what is left is the shim's own cost."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("/bin/true", path)
    return path


def shims(machine: Bench) -> None:
    folder, pyenv = machine.folder, shutil.which("pyenv") or sys.exit("This benchmark needs pyenv on PATH.")
    mise = binaries.conda("mise", "mise") / "bin/mise"
    machine.environ |= {"PYENV_ROOT": f"{folder}/pyenv", "MISE_OFFLINE": "1"}
    direct = put_program(folder / "pyenv/versions/1.0/bin/nsys")
    machine.run([pyenv, "global", "1.0"])
    machine.run([pyenv, "rehash"])
    put_program(folder / "linked/bin/nsys")
    machine.run([mise, "link", "node@1.0", folder / "linked"])
    (folder / "home/.config/mise").mkdir(parents=True, exist_ok=True)
    (folder / "home/.config/mise/config.toml").write_text('[tools]\nnode = "1.0"\n')
    machine.run([mise, "reshim"])
    sides: dict[str, Argv] = {
        "direct": [direct],
        "nsysup": [machine.store / "shims/nsys"],
        "mise": [folder / "home/.local/share/mise/shims/nsys"],
        "pyenv": [folder / "pyenv/shims/nsys"],
    }
    costs = machine.in_turn(sides, 200)
    base = costs.pop("direct").seconds
    row("Shim", "Over a direct call", "Against nsysup's")
    for name, cost in costs.items():
        over = cost.seconds - base
        row(name, f"+{over * 1000:.2f} ms", f"{over / (costs['nsysup'].seconds - base):.0f}x")


def commands(machine: Bench, label: str) -> None:
    words = (["which"], ["list"], ["use", VERSION], ["install", "2031.1.1"])
    sides: dict[str, Argv] = {"click": [machine.python, "-c", "import click"]}
    costs = machine.in_turn(sides | {command[0]: [machine.nsysup, *command] for command in words}, 40)
    base = costs.pop("click").seconds
    row(label, f"{base * 1000:.0f} ms", *(f"{cost.seconds / base:.2f}x" for cost in costs.values()))


def main() -> None:
    with bench() as machine:
        put_program(machine.store / f"nsys/{VERSION}-1234567/target-linux-x64/nsys")
        machine.run([machine.nsysup, "use", VERSION])
        shims(machine)
        row("Installed", "`import click`", "`which`", "`list`", "`use`", "repeated `install`")
        commands(machine, "1 version")
        for number in range(199):
            put_program(machine.store / f"nsys/2030.{number // 10}.{number % 10}.1-1234567/target-linux-x64/nsys")
        Store(machine.store, X86_64).update_short_names(NSYS, X86_64)
        commands(machine, "200 versions")


if __name__ == "__main__":
    main()

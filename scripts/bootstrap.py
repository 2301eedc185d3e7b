#!/usr/bin/env python3
"""Set nsysup up from this checkout, and install the versions given: bootstrap.py 2025.5.1

It goes into a virtual environment of its own, so it also works where the system's pip refuses
to install. Every argument is passed to `nsysup install`.
"""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def _works(*argv: object) -> bool:
    words = [str(word) for word in argv]
    return os.path.exists(words[0]) and subprocess.run(words, capture_output=True, check=False).returncode == 0


def make_environment(folder: Path, *requirement: str) -> Path:
    """Create a virtual environment, install into it, and give its bin folder."""
    if sys.version_info < (3, 10):  # noqa: UP036 (this script is what an old Python meets first)
        sys.exit("error: nsysup needs Python 3.10 or later\nhint: Run this with a newer one, such as python3.11.")
    python = folder / "bin/python"
    pip = [str(python), "-m", "pip"]
    if not (_works(*pip, "--version") or _works(sys.executable, "-m", "venv", folder)):
        # Debian and Ubuntu leave ensurepip out of Python, but any pip can fill an empty environment.
        pip = [sys.executable, "-m", "pip", "--python", str(python)]
        if not (_works(sys.executable, "-m", "venv", "--without-pip", folder) and _works(*pip, "--version")):
            sys.exit(
                f"error: cannot make a virtual environment with pip in {folder}\n"
                "hint: Check that you may write there. On Debian or Ubuntu, run `apt install python3-venv`."
            )
    if subprocess.run([*pip, "install", "--quiet", *requirement], check=False).returncode:
        sys.exit("error: pip could not install nsysup\nhint: Its own message is above. Check `pip config list`.")
    return folder / "bin"


def main() -> int:
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        return 0
    os.umask(0o022)  # What root sets up is for every user.
    prefix = Path(os.environ.get("PREFIX") or ("/usr/local" if os.geteuid() == 0 else Path.home() / ".local"))
    program = make_environment(prefix.absolute() / "lib/nsysup", str(CHECKOUT)) / "nsysup"
    link = prefix.absolute() / "bin/nsysup"
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.exists():
        link.unlink(missing_ok=True)
        link.symlink_to(program)
    start = link if link.resolve() == program.resolve() else program
    print(f"nsysup is ready. To set up your shell, run: {start} init --write", file=sys.stderr)
    return subprocess.run([program, "install", *sys.argv[1:]], check=False).returncode if sys.argv[1:] else 0


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Show the main job with no access to NVIDIA: real nsys builds from Debian's packages, on a loopback mirror.

Needs Debian's apt and no root. The first run fetches about 550 MB. Only temporary folders and the
tests' cache are written.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
from scripts.bootstrap import CHECKOUT, make_environment
from tests.support import binaries
from tests.support.server import Server

STEPS = (
    "nsysup install 2022.4.2 2023.4.4",
    'eval "$(nsysup init bash)"',
    "nsysup use 2022.4.2",
    "nsys --version",
    "nsysup use 2023.4.4",
    "nsys --version",
    "timeout 60 nsys profile -t osrt -o demo sleep 0.2 >log 2>&1; tail -n 2 log",
    "nsysup install cupti@12.4.127 --source pip",
    "nsysup use cupti@12.4",
    "nsysup list",
    "LD_LIBRARY_PATH=$DRIVER timeout 60 nsys profile -t cuda -o cuda python loaded.py >log 2>&1; grep -a ^Loaded log",
)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="nsysup-demo-") as name, Server(binaries.mirror()) as server:
        folder = Path(name)
        programs = make_environment(folder / "venv", str(CHECKOUT))
        (folder / "loaded.py").write_text(binaries.PRINT_LOADED_CUPTI)
        environ = {key: value for key, value in os.environ.items() if not key.startswith("NSYS")} | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "NSYSUP_MIRROR": server.url,
            "NSYSUP_ROOT": f"{folder}/store",
            "NSYSUP_SITE_ROOT": f"{folder}/store",
            "NSYSUP_CACHE_DIR": f"{folder}/cache",
            "XDG_CONFIG_HOME": f"{folder}/config",
            "DRIVER": str(binaries.libcuda("550")),
        }
        script = 'for step; do printf "\\n$ %s\\n" "$step"; eval "$step" 2>&1 || exit; done'
        return subprocess.run(["bash", "-c", script, "demo", *STEPS], env=environ, cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Show the main job with no GPU and no way to NVIDIA: real nsys, ncu and CUPTI from conda-forge.

Needs micromamba, mamba or conda, and no root. It fetches about 700 MB, and writes only to a temporary folder.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
from scripts.bootstrap import CHECKOUT, make_environment

STEPS = (
    "nsysup install 2025.2.1 2026.1.0 --source conda",
    "nsysup install ncu@auto cupti@auto --cuda 12.4 --cli-only --source conda",
    'eval "$(nsysup init bash)"',
    "nsys --version",
    "nsysup use 2026.1 cupti@12.4",
    "nsys --version",
    "ncu --version",
    "nsysup list",
    "nsysup profile -t osrt -o demo -- sleep 0.2 >/dev/null",
    "nsysup doctor demo.nsys-rep",
)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="nsysup-demo-") as name:
        folder = Path(name)
        programs = make_environment(folder / "venv", str(CHECKOUT))
        environ = {key: value for key, value in os.environ.items() if not key.startswith("NSYS")} | {
            "PATH": f"{folder}/store/shims:{programs}:{os.environ['PATH']}",
            "NSYSUP_MIRROR": name,  # It holds no release, and keeps NVIDIA's host from being asked.
            "NSYSUP_ROOT": f"{folder}/store",
            "NSYSUP_SITE_ROOT": f"{folder}/store",
            "NSYSUP_CACHE_DIR": f"{folder}/cache",
            "XDG_CONFIG_HOME": f"{folder}/config",
        }
        script = 'for step; do printf "\\n$ %s\\n" "$step"; eval "$step" 2>&1 || exit; done'
        return subprocess.run(["bash", "-c", script, "demo", *STEPS], env=environ, cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())

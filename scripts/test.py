#!/usr/bin/env python3
"""Set up .venv and run the quick tests. `--all` adds the real tier; other arguments go to pytest."""

import os
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
from scripts.bootstrap import CHECKOUT, make_environment

if __name__ == "__main__":
    python = make_environment(CHECKOUT / ".venv", "--editable", f"{CHECKOUT}[test,lint]") / "python"
    arguments = [word for given in sys.argv[1:] for word in (["-m", ""] if given == "--all" else [given])]
    os.chdir(CHECKOUT)
    os.execv(python, [str(python), "-m", "pytest", "-n", "auto", *arguments])

import os
import subprocess

import pytest

from nsysup import process

NOBODY = 65534


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as other users")


def pip_settings():
    """What a pip needs of this machine's environment to reach its index."""
    prefixes = ("PIP_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY")
    found = {name: value for name, value in os.environ.items() if name.upper().startswith(prefixes)}
    return found | {"no_proxy": "127.0.0.1"}


def capture(box, *argv, **env):
    """Run a command that profiles. nsys 2022.4 now and then hangs at its start, so it gets three tries."""
    for _ in range(3):
        words = [str(word) for word in argv]
        result = process.run(words, box.environ(**env), timeout=40, cwd=box.cwd, reap_daemons=True)
        if result.status is not None:
            assert result.ok, result.output
            return result.output
    raise subprocess.TimeoutExpired(argv, 40)

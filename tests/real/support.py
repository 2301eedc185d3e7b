import os

import pytest

from nsysup.system import process
from nsysup.tools.nsys import NO_SAMPLING

NOBODY = 65534


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as other users")


def pip_settings():
    """What a pip needs of this machine's environment to reach its index."""
    prefixes = ("PIP_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY")
    inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(prefixes)}
    return inherited | {"no_proxy": "127.0.0.1"}


def capture(box, *argv, **env):
    """Run a command that may profile, with no CPU sampling, and leave no agent of nsys's behind."""
    words = [argument for word in argv for argument in ((word, *NO_SAMPLING) if word == "profile" else (str(word),))]
    result = process.run(words, box.environ(**env), timeout=200, cwd=box.cwd, reap_daemons=True)
    assert result.ok, result.output
    return result.output

import os
import shlex

import pytest

from nsysup.system import process
from nsysup.tools.nsys import NO_SAMPLING
from tests.support.sandbox import need
from tests.support.server import dead_proxy

NOBODY = 65534


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as other users")


def pip_settings():
    """What a pip needs of this machine's environment to reach its index."""
    prefixes = ("PIP_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY")
    inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(prefixes)}
    return inherited | {"no_proxy": "127.0.0.1"}


def let_only_micromamba_out(box):
    """Cut NVIDIA's host off with a dead proxy. micromamba alone gets this machine's own settings back."""
    needed = ("HTTPS_PROXY", "SSL_", "CURL_CA", "REQUESTS_CA", "CONDA", "MAMBA")
    settings = [f"{name}={value}" for name, value in os.environ.items() if name.upper().startswith(needed)]
    box.script("micromamba", f'exec env -u HTTPS_PROXY {shlex.join(settings)} {need("micromamba")} "$@"')
    box.env |= {"NSYSUP_MIRROR": None, "HTTPS_PROXY": dead_proxy()}


def download_wheels(box, *requirements):
    """A folder from which pip can install these with no index."""
    wheels = box.folder / "wheels"
    box.call("/usr/bin/python3", "-m", "pip", "download", "--quiet", "--dest", wheels, *requirements, **pip_settings())
    return wheels


def capture(box, *argv, **env):
    """Run a command that may profile, with no CPU sampling, and leave no agent of nsys's behind."""
    words = [argument for word in argv for argument in ((word, *NO_SAMPLING) if word == "profile" else (str(word),))]
    result = process.run(words, box.environ(**env), timeout=200, cwd=box.cwd, reap_daemons=True)
    assert result.ok, result.output
    return result.output

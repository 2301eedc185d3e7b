"""What every command starts from: the settings, the stores, and the options that they share."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from nsysup import settings as settings_module
from nsysup.activation.lookup import visible_stores
from nsysup.cli.output import Console
from nsysup.errors import NsysupError
from nsysup.platforms import ARCH_BY_NAME, DOWNLOAD_PAGE
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import Version, dotted, numbers

Command = TypeVar("Command", bound=Callable[..., Any])


class Session(NamedTuple):
    settings: Settings
    stores: Stores
    events: Console

    @property
    def stores_to_change(self) -> Stores:
        """Whoever names a store with NSYSUP_ROOT does not mean the one whose shims happen to be on PATH."""
        return Stores(self.settings) if self.settings.environ.get("NSYSUP_ROOT") else self.stores


def start() -> Session:
    machine = os.uname().machine if sys.platform == "linux" else None
    if machine not in ARCH_BY_NAME:
        message = f"nsysup works on Linux for x86_64 and Arm servers, and this is {machine or sys.platform}"
        raise NsysupError(message, f"Get Nsight Systems for this machine from {DOWNLOAD_PAGE}")
    settings = settings_module.load(os.environ, _working_folder(), ARCH_BY_NAME[machine])
    return Session(settings, visible_stores(settings), Console())


def _working_folder() -> Path:
    """As the shell spells it, links and all, since that is where the shim looks for pins."""
    try:
        spelled = os.environ.get("PWD", "")
        is_here = spelled.startswith("/") and os.path.exists(spelled) and os.path.samefile(spelled, ".")
        return Path(spelled if is_here else os.getcwd())
    except FileNotFoundError as error:
        raise NsysupError("the working folder no longer exists", "Change to one that does.") from error


def describe(installation: Installation) -> dict[str, object]:
    return {
        "tool": installation.tool.name,
        "version": dotted(installation.version),
        "arch": installation.arch.name,
        "path": installation.folder,
    }


def _level(ctx: click.Context, parameter: click.Parameter, text: str | None) -> Version | None:
    if text is not None and not re.fullmatch(r"[0-9]{1,2}\.[0-9]{1,2}(\.[0-9]+)?", text):
        raise click.BadParameter(f"{text!r} is not of the form MAJOR.MINOR.")
    return numbers(text)[:2] if text else None


ARCH_CHOICE = click.Choice(list(ARCH_BY_NAME), case_sensitive=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
arch_option = click.option(
    "--arch",
    type=ARCH_CHOICE,
    metavar="x86_64|sbsa",
    callback=lambda ctx, parameter, name: ARCH_BY_NAME.get(name),
    help="The architecture, if not this machine's. amd64, arm64 and aarch64 work too.",
)


def hardware_options(command: Command) -> Command:
    """For `auto`, where the machine that will run nsys is not this one."""
    capability = "For `auto`: the oldest GPU's compute capability, such as 7.0."
    command = click.option("--compute-capability", metavar="X.Y", callback=_level, help=capability)(command)
    cuda = "For `auto`: the driver's CUDA level, such as 12.8."
    return click.option("--cuda", metavar="X.Y", callback=_level, help=cuda)(command)

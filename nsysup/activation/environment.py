"""The variables that put a choice of versions into effect, for `exec`, `env` and modulefiles alike."""

import os
from collections.abc import Mapping
from pathlib import Path

from nsysup import nsys_tree
from nsysup.errors import NsysupError
from nsysup.platforms import CUPTI, CUPTI_PATH_VARIABLE, NSYS, Tool
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import SYSTEM, dotted

# For each tool that was chosen, its installation, or None for `system`.
Choices = Mapping[Tool, Installation | None]


class Changes:
    def __init__(self) -> None:
        self.set: dict[str, str] = {}
        self.unset: list[str] = []
        self.prepend: dict[str, str] = {}

    def applied_to(self, environ: Mapping[str, str]) -> dict[str, str]:
        result = {name: value for name, value in environ.items() if name not in self.unset} | self.set
        for name, folder in self.prepend.items():
            rest = result.get(name, os.defpath if name == "PATH" else "")
            result[name] = f"{folder}:{rest}" if rest else folder
        return result

    def put_first(self, variable: str, folder: Path) -> None:
        if ":" in str(folder):
            hint = "Move the store to a path with no colon, and set NSYSUP_ROOT."
            raise NsysupError(f"{variable} cannot hold {folder}, because of its colon", hint)
        self.prepend[variable] = str(folder)


def changes_for(choices: Choices, *, expose_cupti: bool = False) -> Changes:
    changes = Changes()
    for tool, installation in choices.items():
        changes.set[tool.variable] = dotted(installation.version) if installation else SYSTEM
    if nsys := choices.get(NSYS):
        # The real folder, not the shims: it must work even where they were never written.
        changes.put_first("PATH", nsys.bin_folder)
    if cupti := choices.get(CUPTI):
        changes.set[CUPTI_PATH_VARIABLE] = str(cupti_link_folder(cupti))
        if expose_cupti:
            changes.put_first("LD_LIBRARY_PATH", cupti.binary.parent)
    elif expose_cupti:
        raise NsysupError("--expose-cupti needs a CUPTI, and none is selected", "Add one, as in cupti@13.0.")
    elif CUPTI in choices:
        changes.unset.append(CUPTI_PATH_VARIABLE)
    return changes


def drop_earlier_choices(changes: Changes, environ: Mapping[str, str], stores: Stores) -> None:
    """Take off PATH the installations that an earlier `env` put there, which would beat the shims."""
    homes = tuple(f"{store.folder(NSYS, store.host)}/" for store in stores.all)
    entries = environ.get("PATH", os.defpath).split(":")
    kept = [each for each in entries if not each.startswith(homes) and each != changes.prepend.get("PATH")]
    if kept != entries:
        changes.set["PATH"] = ":".join(kept)


def cupti_link_folder(cupti: Installation) -> Path:
    """The folder for NSYS_CUPTI_LIBRARY_PATH. A CUPTI that was unpacked by hand gains it here."""
    folder = cupti.path / nsys_tree.CUPTI_LINK_FOLDER
    if not folder.is_dir():
        try:
            nsys_tree.link_cupti_for_nsys(cupti.path, cupti.binary, cupti.version, cupti.arch)
        except OSError as error:
            message = f"{cupti.path} lacks the link that nsys looks for, and you may not add it"
            raise NsysupError(message, f"Run `nsysup link {cupti.path}`.") from error
    return folder

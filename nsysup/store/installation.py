"""One version of one tool, on disk."""

import os
from pathlib import Path
from typing import NamedTuple

from nsysup.errors import NsysupError
from nsysup.system.arch import Arch
from nsysup.tools import runner_of
from nsysup.tools.spec import Spec
from nsysup.tools.suitability import Hardware, Objection
from nsysup.tools.tool import Tool
from nsysup.versions import Version, parse_version


class Installation(NamedTuple):
    tool: Tool
    version: Version
    arch: Arch
    folder: str  # Text, not a Path: listing hundreds of these must stay quick.
    store_root: Path

    @property
    def path(self) -> Path:
        return Path(self.folder)

    @property
    def build(self) -> str | None:
        """The build suffix in the folder's name."""
        name = parse_version(os.path.basename(self.folder))
        return name.build if name else None

    def could_be_build(self, build: str | None) -> bool:
        """Whether nothing says that this is another build. Not every package tells its own."""
        return build is None or self.build in (None, build)

    @property
    def spec(self) -> Spec:
        return Spec(self.tool, self.version)

    @property
    def part_of(self) -> str | None:
        """The other product that it comes from, as an nsys may from Nsight Compute."""
        return self.tool.part_of(self.version) or self.tool.product_around(self.folder)

    @property
    def is_usable(self) -> bool:
        return self.tool.find_binary(self.folder, self.arch) is not None

    @property
    def binary(self) -> Path:
        """The tool's main program, or its library. For a link whose original is gone, where that should be."""
        binary = self.tool.find_binary(self.folder, self.arch)
        return Path(binary) if binary else self.path / self.tool.binary_places(self.arch)[-1]

    def program(self, name: str) -> Path | None:
        program = runner_of(self.tool).find_program(self.folder, name, self.arch)
        return Path(program) if program else None

    @property
    def bin_folder(self) -> Path:
        """The folder for PATH. In an archive unpacked by hand, bin/ may hold only a broken template."""
        leads_to_binary = os.path.realpath(self.path / "bin" / self.tool.name) == os.path.realpath(self.binary)
        return self.path / "bin" if leads_to_binary else self.binary.parent

    @property
    def cuda(self) -> Version | None:
        return self.tool.cuda_in_version(self.version) or self.tool.cuda_in_files(self.binary)

    def objections(self, hardware: Hardware) -> list[Objection]:
        return self.tool.objections(self.version, self.cuda if hardware.cuda else None, hardware)

    def real_tree(self) -> Path:
        """Return the folder that holds a program's whole install: for a linked one, the original's."""
        binary = self.binary.resolve()
        tree = runner_of(self.tool).tree_of(binary)
        if tree is None:
            message = f"{self} is linked to {binary}, which is not part of a whole install"
            raise NsysupError(message, f"Run `nsysup install {self.spec} --force`.")
        return tree

    def __str__(self) -> str:
        return self.tool.label(self.version, self.part_of)

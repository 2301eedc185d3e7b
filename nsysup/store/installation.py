"""One version of one tool, on disk."""

import os
from pathlib import Path
from typing import NamedTuple

from nsysup import nsys_tree
from nsysup.platforms import CUPTI, Arch, Tool
from nsysup.versions import Spec, Version, dotted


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
    def spec(self) -> Spec:
        return Spec(self.tool, self.version)

    @property
    def is_usable(self) -> bool:
        if self.tool is CUPTI:
            return nsys_tree.find_cupti_library(self.folder) is not None
        return nsys_tree.find_program(self.folder, "nsys", self.arch) is not None

    def program(self, name: str) -> Path | None:
        found = nsys_tree.find_program(self.folder, name, self.arch)
        return Path(found) if found else None

    @property
    def binary(self) -> Path:
        """nsys itself, or the CUPTI library. For a link whose original is gone, where it should be."""
        if self.tool is CUPTI:
            return Path(nsys_tree.find_cupti_library(self.folder) or f"{self.folder}/lib/libcupti.so")
        return self.program("nsys") or self.path / "bin/nsys"

    @property
    def bin_folder(self) -> Path:
        """The folder for PATH. In an archive unpacked by hand, bin/nsys may be a broken template."""
        is_sound = os.path.realpath(f"{self.folder}/bin/nsys") == os.path.realpath(self.binary)
        return self.path / "bin" if is_sound else self.binary.parent

    @property
    def cuda(self) -> Version | None:
        return self.version[:2] if self.tool is CUPTI else nsys_tree.cuda_level(self.binary)

    def __str__(self) -> str:
        return f"{self.tool} {dotted(self.version)}"

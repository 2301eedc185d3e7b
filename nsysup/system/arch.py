"""The two processor architectures, under each name that they go by."""

from typing import NamedTuple


class Arch(NamedTuple):
    name: str  # NVIDIA's name, which is also nsysup's.
    uname: str
    debian: str
    elf_machine: int

    def __str__(self) -> str:
        return self.name


X86_64 = Arch(name="x86_64", uname="x86_64", debian="amd64", elf_machine=62)
SBSA = Arch(name="sbsa", uname="aarch64", debian="arm64", elf_machine=183)
ARCHES = (X86_64, SBSA)
ARCH_BY_NAME = {name: arch for arch in ARCHES for name in (arch.name, arch.debian, arch.uname)}

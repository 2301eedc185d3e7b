"""Everything that differs between x86_64 and sbsa, and between nsys and CUPTI."""

from typing import NamedTuple


class Arch(NamedTuple):
    name: str
    uname: str
    debian: str
    elf_machine: int
    target_folder: str
    host_folder: str
    cupti_stem: str
    installer_prefix: str

    def __str__(self) -> str:
        return self.name


X86_64 = Arch(
    name="x86_64",
    uname="x86_64",
    debian="amd64",
    elf_machine=62,
    target_folder="target-linux-x64",
    host_folder="host-linux-x64",
    cupti_stem="libcupti.so",
    installer_prefix="NsightSystems-linux-public",
)
SBSA = Arch(
    name="sbsa",
    uname="aarch64",
    debian="arm64",
    elf_machine=183,
    target_folder="target-linux-sbsa-armv8",
    host_folder="host-linux-armv8",
    cupti_stem="libcupti-sbsa.so",
    installer_prefix="NsightSystems-linux-sbsa-public",
)
ARCHES = (X86_64, SBSA)
ARCH_BY_NAME = {name: arch for arch in ARCHES for name in (arch.name, arch.debian, arch.uname)}


class Tool(NamedTuple):
    name: str
    title: str
    variable: str
    pin_file: str
    full_length: int  # How many components name one exact release.
    redist_component: str
    licence: str

    def __str__(self) -> str:
        return self.name


NSYS = Tool(
    name="nsys",
    title="NVIDIA Nsight Systems",
    variable="NSYSUP_VERSION",
    pin_file=".nsys-version",
    full_length=4,
    redist_component="nsight_systems",
    licence="NVIDIA's Software License Agreement",
)
CUPTI = Tool(
    name="cupti",
    title="NVIDIA CUPTI",
    variable="NSYSUP_CUPTI_VERSION",
    pin_file=".cupti-version",
    full_length=3,
    redist_component="cuda_cupti",
    licence="NVIDIA's CUDA Toolkit licence",
)
TOOLS = (NSYS, CUPTI)
TOOL_BY_NAME = {tool.name: tool for tool in TOOLS}

CUPTI_PATH_VARIABLE = "NSYS_CUPTI_LIBRARY_PATH"
DOWNLOAD_PAGE = "https://developer.nvidia.com/nsight-systems"

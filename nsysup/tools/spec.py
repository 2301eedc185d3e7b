"""The SPEC: how a user names a version of a tool."""

from typing import NamedTuple

from nsysup.errors import UsageError
from nsysup.tools import DEFAULT_TOOL, TOOL_BY_NAME, TOOLS
from nsysup.tools.tool import Tool
from nsysup.versions import FullVersion, Version, parse_version, starts_with

LATEST, AUTO, SYSTEM = "latest", "auto", "system"

_BANNER = "NVIDIA Nsight Systems version "


class Spec(NamedTuple):
    """The leading components of a version, or else a keyword."""

    tool: Tool
    prefix: Version = ()
    build: str | None = None
    keyword: str | None = None

    def matches(self, version: Version) -> bool:
        return starts_with(version, self.prefix)

    @property
    def is_exact(self) -> bool:
        return len(self.prefix) >= self.tool.version_length

    @property
    def version_text(self) -> str:
        return self.keyword or str(FullVersion(self.prefix, self.build))

    def __str__(self) -> str:
        return self.version_text if self.tool is DEFAULT_TOOL else f"{self.tool}@{self.version_text}"


def parse_spec(text: str) -> Spec:
    tool_name, at, rest = text.strip().removeprefix(_BANNER).lower().rpartition("@")
    tool = TOOL_BY_NAME.get(tool_name) if at else DEFAULT_TOOL
    if tool is None:
        forms = " or ".join(f"{known}@VERSION" for known in TOOLS)
        raise UsageError(f"{text!r} names an unknown tool", f"Write {forms}.")
    if rest in (LATEST, AUTO, SYSTEM):
        return Spec(tool, keyword=rest)
    if parsed := parse_version(rest):
        return Spec(tool, parsed.version, parsed.build)
    hint = "Write one like 2025.5.1, 2025.5, latest, auto or cupti@13.0."
    if rest in TOOL_BY_NAME:
        hint = f"Add a version, as in {rest}@latest."
    elif "/" in rest or rest.endswith((".run", ".deb", ".xz", ".whl")):
        hint = "For a file or URL, run `nsysup install --from`; for a folder, `nsysup link`."
    raise UsageError(f"{text!r} is not a version", hint)

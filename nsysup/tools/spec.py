"""The SPEC: how a user names a version of a tool."""

import re
from typing import NamedTuple

from nsysup.errors import UsageError
from nsysup.tools import DEFAULT_TOOL, TOOL_BY_NAME, TOOLS
from nsysup.tools.tool import Tool
from nsysup.versions import FullVersion, Version, parse_version, starts_with

LATEST, AUTO, SYSTEM = "latest", "auto", "system"

_KEYWORDS = (LATEST, AUTO, SYSTEM)
_FILE_ENDINGS = (".run", ".deb", ".rpm", ".xz", ".whl", ".conda")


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


def parse_spec(text: str, unnamed_tool: Tool = DEFAULT_TOOL) -> Spec:
    """Read a SPEC, also in the forms that people copy: `nsight-systems-cli-2025.5.1`, `nsys/2025.5`, `2026_3`."""
    words = text.strip().lower()
    if spec := _read_version(unnamed_tool, words):
        return spec
    for tool in TOOLS:
        named = re.fullmatch(rf"(?:nvidia[ _-])?(?:{tool.name_pattern})(?: version |==|[ @/=_-])(.+)", words)
        if tool.banner_pattern:
            named = re.search(tool.banner_pattern, words) or named
        if named and (spec := _read_version(tool, named[1])):
            return spec
    if "@" in words and "/" not in words and words.partition("@")[0] not in TOOL_BY_NAME:
        forms = ", ".join(f"{tool}@VERSION" for tool in TOOLS)
        raise UsageError(f"{text!r} names an unknown tool", f"Write one of {forms}.")
    raise UsageError(f"{text!r} is not a version", _hint_for(words))


def _read_version(tool: Tool, text: str) -> Spec | None:
    if text in _KEYWORDS:
        return Spec(tool, keyword=text)
    text = text.removeprefix("v")
    if re.fullmatch(r"[0-9]+([_-][0-9]{1,3})+", text):  # As in NVIDIA's folders and apt's package names.
        text = re.sub("[_-]", ".", text)
    parsed = parse_version(text)
    return spec_for(tool, parsed) if parsed else None


def spec_for(tool: Tool, version: FullVersion) -> Spec:
    return Spec(tool, tool.usual_form(version.version), version.build)


def suggested_spec(text: str) -> Spec | None:
    """Return the SPEC that some other text seems to be about, such as a file's name or a path."""
    words = text.lower()
    candidates = re.findall(r"(?<![0-9.])[0-9]+(?:\.[0-9]+){1,3}(?:-[0-9a-f]{7,8}\b)?|20[0-9]{2}_[0-9]\b", words)
    named_tools = [tool for tool in TOOLS if re.search(tool.name_pattern, words)]
    for tool in named_tools or [DEFAULT_TOOL]:
        specs = (_read_version(tool, candidate) for candidate in sorted(candidates, key=len, reverse=True))
        if spec := next((spec for spec in specs if spec and tool.could_have(spec.prefix)), None):
            return spec
    return None


def _hint_for(words: str) -> str:
    for tool in TOOLS:
        if re.fullmatch(tool.name_pattern, words):
            return f"Add a version, as in {tool}@latest."
        if toolkit := re.fullmatch(rf"cuda-(?:{tool.name_pattern})-([0-9]{{2}})-([0-9])", words):
            auto = Spec(tool, keyword=AUTO)
            return (
                f"That number is CUDA's. For a release that suits it, write `{auto} --cuda {toolkit[1]}.{toolkit[2]}`."
            )
    hints = []
    if spec := suggested_spec(words):
        hints.append(f"Did you mean {spec}?")
    if "/" in words or words.endswith(_FILE_ENDINGS):
        hints.append("For a file or URL, run `nsysup install --from`; for a folder, `nsysup link`.")
    return "\n".join(hints) or "Write one like 2025.5.1, 2025.5, latest, auto, ncu@2025.2 or cupti@13.0."

"""Where installs come from, one module each.

Source     lists releases, and opens their files (source.py)
Offer      the release that a source gives for a SPEC, with its files
Artifact   one file to fetch, with its checksum
"""

from importlib import import_module

from nsysup.sources.source import Source, SourceContext
from nsysup.tools.spec import Spec

# What --source takes. Each is a module here with a class SOURCE, imported only when it is used.
SOURCE_NAMES = ("nvidia", "pip")
DEFAULT_SOURCE = "nvidia"


class Sources:
    """One command's sources. Each is made once, so that it reads its indexes at most once."""

    def __init__(self, context: SourceContext) -> None:
        self.context = context
        self._made: dict[str, Source] = {}

    def named(self, name: str | None) -> Source:
        name = name or DEFAULT_SOURCE
        if name not in self._made:
            self._made[name] = import_module(f"{__name__}.{name}").SOURCE(self.context)
        return self._made[name]

    def for_spec(self, spec: Spec | None, name: str | None, *, from_pin: bool) -> Source:
        """Return the source that --source names. Pins may name tools that it lacks, which get the default."""
        source = self.named(name)
        refusal = source.refusal(spec.tool) if spec else None
        if refusal and not from_pin:
            raise refusal
        return self.named(DEFAULT_SOURCE) if refusal else source

    def for_file(self, location: str) -> Source:
        from nsysup.sources.file import FileSource

        return FileSource(self.context, location)

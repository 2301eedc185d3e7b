"""The ways in which an archive is bad, as far as callers treat them differently."""

from nsysup.errors import NsysupError


class BadArchive(NsysupError):
    """The message continues a sentence that starts with the file's name."""


class WrongFile(BadArchive):
    """It is not an archive at all."""


class Damaged(BadArchive):
    def __init__(self, detail: str) -> None:
        super().__init__(f"is damaged: {detail}", "Fetch the file again from its origin.")


class CutOff(BadArchive):
    def __init__(self) -> None:
        super().__init__("is cut off: it ends before its content does", "Download or copy the file again.")


class Refused(BadArchive):
    """It is unsafe, or past a limit. Nothing more is read from it, and it is never run."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"was refused: {detail}", "No NVIDIA release is like that. Check where it came from.")


class UnreadableInstaller(BadArchive):
    """A Makeself file that only its own script can unpack."""

"""How the lower layers tell the user what is going on, without printing."""


class Events:
    """Receives progress and remarks. This base class drops them; the CLI's subclass shows them."""

    def note(self, message: str) -> None:
        """Something happened that is worth a line."""

    def warn(self, message: str, hint: str | None = None) -> None:
        """Something is wrong, but the job goes on."""

    def progress(self, done: int, total: int | None) -> None:
        """A transfer has reached `done` bytes."""

    def progress_ended(self) -> None:
        """The transfer is over, whether or not it succeeded."""

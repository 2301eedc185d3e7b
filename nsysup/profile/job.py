"""A profiling command line: nsys's options, as far as we need to understand them, and the program."""

import os
import re
import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple

from nsysup.errors import UsageError
from nsysup.settings import Settings
from nsysup.system.events import Events

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
_SHORT = {"output": "-o", "trace": "-t", "force-overwrite": "-f"}


class Job(NamedTuple):
    options: Sequence[str]
    command: Sequence[str]

    def _places(self, name: str) -> list[tuple[int, int, str]]:
        """Where an option stands, as (start, end, value). nsys takes any unambiguous start of a long name."""
        places = []
        for index, word in enumerate(self.options):
            flag, equals, value = word.partition("=")
            is_long = flag.startswith("--") and (flag[2:] == name or (len(flag) > 4 and name.startswith(flag[2:])))
            if word == _SHORT.get(name) or (is_long and not equals):
                places.append((index, index + 2, "".join(self.options[index + 1 : index + 2])))
            elif is_long or word[:2] == _SHORT.get(name):
                places.append((index, index + 1, value if is_long else word[2:]))
        return places

    def option(self, name: str) -> str | None:
        places = self._places(name)
        return places[-1][2] if places else None

    def with_output(self, output: str) -> "Job":
        dropped = {index for start, end, _ in self._places("output") for index in range(start, end)}
        kept = [word for index, word in enumerate(self.options) if index not in dropped]
        return self._replace(options=[*kept, f"--output={output}"])

    @property
    def traces_cuda(self) -> bool:
        return any(not value or "cuda" in value for *_, value in self._places("trace") or [(0, 0, "")])

    @property
    def overwrites(self) -> bool:
        return self.option("force-overwrite") == "true"

    @property
    def arguments(self) -> list[str]:
        """With no `--` between the two, which nsys 2023.4 takes for an ambiguous option."""
        return ["profile", *self.options, *self.command]


def split_command(words: Sequence[str]) -> list[str]:
    """One quoted string is a command line: split here if that is all it needs, and else left to a shell."""
    if len(words) > 1 or not re.search(r"\s", words[0]) or os.path.isfile(words[0]):
        return list(words)
    if re.search(r"[|&;<>$`*?~(\n]|^\s*\w+=", words[0]):
        return ["/bin/sh", "-c", words[0]]
    try:
        return shlex.split(words[0])
    except ValueError as error:
        raise UsageError(f"cannot read the command {words[0]!r}: {error}", "Check its quotes.") from error


def with_unique_output(job: Job, settings: Settings, events: Events) -> Job:
    """Give the report a name that no other rank has. nsys's own `report%n` is a race."""
    environ, output = settings.environ, job.option("output")
    has_peers = any(environ.get(name, "1") not in ("", "1") for name in _SIZE_VARIABLES)
    # Launchers nest, and then only all their numbers together tell one process from another.
    rank = "-".join(dict.fromkeys(environ[name] for name in _RANK_VARIABLES if environ.get(name, "").isdecimal()))
    if output is None and job.option("command-file") is None:
        host = re.sub(r"[^\w-]", "", os.uname().nodename.partition(".")[0])
        name = f"report-{time.strftime('%Y%m%d-%H%M%S')}-{host}-{os.getpid()}"
        return job.with_output(f"{name}-rank{rank}" if rank and has_peers else name)
    if output and rank and has_peers and not re.search(r"%[qp]", output):
        stem = output.removesuffix(".nsys-rep")
        # The shell may have put the rank in already.
        if not re.search(rf"(?i)(rank|[_.-]r?)0*{rank}(?![0-9])", os.path.basename(stem)):
            events.note(f"Writing {stem}-rank{rank}, so that the ranks do not collide")
            return job.with_output(f"{stem}-rank{rank}")
    return job

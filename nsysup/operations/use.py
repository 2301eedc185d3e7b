"""Record a choice of version, in one of four scopes."""

import shlex
from contextlib import suppress
from pathlib import Path

from nsysup.activation import advice, pins, shims
from nsysup.activation.environment import Changes, Choices, cupti_link_folder, drop_earlier_choices
from nsysup.activation.selection import GLOBAL, LOCAL, SHELL, SITE, user_default_file
from nsysup.activation.shell_init import CODE_VARIABLE, loading_line, users_shell
from nsysup.activation.syntax import SHELL_SYNTAX
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.operations import upkeep
from nsysup.platforms import ARCHES, CUPTI, CUPTI_PATH_VARIABLE, NSYS, Tool
from nsysup.settings import Settings
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import SYSTEM, Spec

_JOB_VARIABLES = ("SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID")


def is_in_job(settings: Settings) -> bool:
    return any(map(settings.environ.get, _JOB_VARIABLES))


def scope_for(asked: str | None, words: list[str], settings: Settings) -> str:
    """The scope to change: the one asked for, else this shell if it can be reached, else the default."""
    has_hook = CODE_VARIABLE in settings.environ
    if has_hook or asked not in (None, SHELL):
        return asked or SHELL
    if asked is None and not is_in_job(settings):
        return GLOBAL
    shell = users_shell(settings) or "bash"
    syntax = SHELL_SYNTAX[shell]
    arguments = shlex.join(["env", *words, *([] if syntax == "sh" else ["--format", syntax])])
    line = loading_line(shell, arguments=arguments)
    if asked == SHELL:
        hint = f"Run: {line}\nOr load it first: {loading_line(shell)}"
        raise NsysupError("nsysup cannot change this shell, because `nsysup init` is not loaded", hint)
    message = "inside a batch job, `use` would change your default, and so switch your other jobs too"
    raise NsysupError(message, f"For this job alone, run: {line}")


def file_for(scope: str, tool: Tool, settings: Settings, stores: Stores) -> Path:
    if scope == LOCAL:
        return settings.cwd / tool.pin_file
    return stores.site.default_file(tool) if scope == SITE else user_default_file(settings, tool)


def spec_of(tool: Tool, installation: Installation | None) -> Spec:
    """Always the whole version, so that a later install never moves a choice."""
    return installation.spec if installation else Spec(tool, keyword=SYSTEM)


def prepare(choices: Choices, scope: str, stores: Stores, events: Events) -> None:
    """Check every choice, and see that it can take effect, before any is recorded."""
    for installation in filter(None, choices.values()):
        if scope == SITE and not any(each.version == installation.version for each in _in_site(installation, stores)):
            root = shlex.quote(str(stores.site.root))
            hint = f"Run `NSYSUP_ROOT={root} nsysup install {installation.spec}` as that store's owner."
            raise NsysupError(f"{installation} is not in the site store, so other users could not run it", hint)
        if installation.tool is CUPTI:
            cupti_link_folder(installation)
        for arch in ARCHES:
            lacks_it = arch is not installation.arch and not stores.find(installation.spec, arch)
            if lacks_it and (arch is stores.own.host or stores.find(Spec(NSYS), arch)):
                message = f"{installation} is not installed for {arch}, so `nsys` will fail on those machines"
                events.warn(message, f"Run: nsysup install {installation.spec} --arch {arch}")
    if not any(shims.is_shim(store.shims / "nsys") for store in stores.all):
        with suppress(OSError):  # Then the advice that follows names what is missing.
            shims.write(stores.own)


def _in_site(installation: Installation, stores: Stores) -> list[Installation]:
    return stores.site.entries(installation.tool, installation.arch)


def record(spec: Spec, scope: str, settings: Settings, stores: Stores) -> None:
    path = file_for(scope, spec.tool, settings, stores)
    if scope == SITE:
        upkeep.set_default(stores.site, spec)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        pins.write(path, spec)
    except OSError as error:
        hint = f'To choose for this shell alone, run: eval "$(nsysup env {spec})"'
        raise NsysupError(f"cannot write {path}: {error.strerror}", hint) from error


def shell_changes(specs: dict[Tool, Spec | None], settings: Settings, stores: Stores) -> Changes:
    """What switches this shell at once; None unsets. The shims go first again, past any activated since."""
    changes = Changes()
    for tool, spec in specs.items():
        if spec:
            changes.set[tool.variable] = spec.version_text
        else:
            changes.unset.append(tool.variable)
    left_by_env = settings.environ.get(CUPTI_PATH_VARIABLE, "").startswith(tuple(f"{s.root}/" for s in stores.all))
    if CUPTI in specs and left_by_env:
        changes.unset.append(CUPTI_PATH_VARIABLE)
    changes.put_first("PATH", advice.shims_folder(stores))
    if NSYS in specs:
        drop_earlier_choices(changes, settings.environ, stores)
    return changes

"""nsysup which"""

from pathlib import Path

import click

from nsysup import nsys_tree
from nsysup.activation import advice, lookup
from nsysup.activation.selection import NOTHING, installation_of, selected
from nsysup.cli import output
from nsysup.cli.context import Session, arch_option, json_option, start
from nsysup.errors import NsysupError
from nsysup.files import names_in
from nsysup.operations.choose import choose
from nsysup.platforms import CUPTI, CUPTI_PATH_VARIABLE, NSYS, Arch
from nsysup.versions import dotted, parse_spec


@click.command()
@click.argument("name", default="nsys", metavar="[nsys|nsys-ui|cupti|SPEC]")
@click.option("--all", "show_all", is_flag=True, help="List every nsys on this machine, and mark the one that wins.")
@arch_option
@json_option
def which(name: str, show_all: bool, arch: Arch | None, as_json: bool) -> None:
    """Print the real file that typing `nsys` would run."""
    session = start()
    arch = arch or session.settings.host
    if show_all:
        _list_all(session, as_json)
        return
    if name in nsys_tree.PROGRAMS:
        path = _program(name, arch, session)
    elif name == CUPTI.name:
        path = _cupti(arch, session)
    else:
        path = _named(name, arch, session)
    if as_json:
        output.as_json({"path": path.resolve()})
    else:
        output.result(str(path.resolve()))


def _list_all(session: Session, as_json: bool) -> None:
    from nsysup.doctor.facts import Facts

    facts = Facts(session.settings, session.stores)
    copies = [(copy, copy == facts.winner, dotted(copy.version) if copy.version else None) for copy in facts.copies]
    if facts.nsys.error:
        output.warn(facts.nsys.error.message, facts.nsys.error.hint)
    if as_json:
        output.as_json(
            [
                {"path": copy.path, "version": version, "origin": copy.origin, "wins": wins, "works": copy.works}
                for copy, wins, version in copies
            ]
        )
    elif copies:
        rows = [
            ["*" if wins else " ", version or "?", copy.origin, str(copy.path), "" if copy.works else "(does not run)"]
            for copy, wins, version in copies
        ]
        output.result(output.table(rows))
    else:
        output.note("There is no nsys on this machine. Try `nsysup install auto`.")


def _program(program: str, arch: Arch, session: Session) -> Path:
    settings, stores, _ = session
    if arch is not settings.host:
        chosen = installation_of(selected(settings, stores, NSYS), stores, arch)
        if chosen is None:
            raise NsysupError(f"no nsys is selected for {arch}", "Name a version.")
        return lookup.program_of(chosen, program)
    typed = lookup.typed(program, settings, stores)
    if typed.through_shim:
        return _found(typed.file, program)
    try:
        selection = selected(settings, stores, NSYS)
        chosen = installation_of(selection, stores, arch)
    except NsysupError as error:
        if typed.file is None:
            raise
        output.warn(error.message, error.hint)
        return typed.file
    if chosen and not typed.is_same(chosen.program(program)):
        fix = f"Run: {advice.path_fix(settings, stores)}"
        if typed.file is None:
            output.warn(f"typing `{program}` finds nothing, because the shims are not on PATH", fix)
            return lookup.program_of(chosen, program)
        output.warn(f"this is not the selected {chosen} ({selection.reason}): {typed.entry} wins on PATH", fix)
    return _found(typed.file, program)


def _found(path: Path | None, program: str) -> Path:
    if path is None:
        raise NsysupError(f"there is no {program} on PATH", "Run `nsysup install auto`, or `nsysup which --all`.")
    return path


def _cupti(arch: Arch, session: Session) -> Path:
    settings, stores, _ = session
    selection = selected(settings, stores, CUPTI)
    if chosen := installation_of(selection, stores, arch):
        return chosen.binary
    own_folder = settings.environ.get(CUPTI_PATH_VARIABLE) if selection.scope == NOTHING else None
    return _newest_cupti(Path(own_folder) if own_folder else _program("nsys", arch, session).resolve().parent)


def _newest_cupti(folder: Path) -> Path:
    slots = nsys_tree.cupti_slots(names_in(folder))
    if not slots:
        raise NsysupError(f"{folder} has no libcupti.so.X.Y", "Run `nsysup doctor`.")
    return folder / slots[max(slots)]


def _named(text: str, arch: Arch, session: Session) -> Path:
    settings, stores, _ = session
    spec = parse_spec(text)
    if installation := choose([spec], arch, settings, stores)[spec.tool]:
        return installation.binary
    if spec.tool is CUPTI:
        return _newest_cupti(_program("nsys", arch, session).resolve().parent)
    return _found(lookup.system_copy("nsys", settings), "nsys")

"""nsysup mount"""

import click

from nsysup.cli import findings, output
from nsysup.cli.context import Session, arch_option, json_option, start
from nsysup.containers import formats
from nsysup.errors import NsysupError, UsageError
from nsysup.operations.mount import Planned, Request, plan_mounts
from nsysup.platforms import CUPTI, NSYS, Arch, Tool
from nsysup.versions import Spec, parse_spec

_FORMAT_FOR_KIND = {"sif": "apptainer", "sqsh": "pyxis"}


@click.command()
@click.argument("image")
@click.option("--format", "form", type=click.Choice(list(formats.FORMATS)), help="By default, the image's own runtime.")
@click.option("--nsys", metavar="SPEC", help="The nsys to mount, if not the selected one. `system` mounts none.")
@click.option("--cupti", metavar="SPEC", help="Lay this CUPTI over the one that nsys bundles.")
@click.option("--dest", metavar="PATH", help="nsys's folder in an image that nsysup cannot look into.")
@click.option("--service", default="app", show_default=True, help="The Compose service or Kubernetes container.")
@click.option("--counters", is_flag=True, help="Add the capability that GPU counters need.")
@click.option("--verify", is_flag=True, help="Start the container, and check that this nsys runs and captures.")
@arch_option
@json_option
def mount(
    image: str,
    form: str | None,
    nsys: str | None,
    cupti: str | None,
    dest: str | None,
    service: str,
    counters: bool,
    verify: bool,
    arch: Arch | None,
    as_json: bool,
) -> None:
    """Print the mounts that put an installed nsys into a container.

    IMAGE is a local Docker or Podman image, a .sqsh, a .sif, a root folder or a known tag.

    \b
    mounts=$(nsysup mount IMAGE) || exit
    docker run --gpus all $mounts IMAGE nsys --version
    """
    session = settings, stores, events = start()
    request = Request(image, _spec(nsys, NSYS), _spec(cupti, CUPTI), dest, arch, form, must_look=verify)
    planned = plan_mounts(request, settings, stores, events)
    form = form or _FORMAT_FOR_KIND.get(planned.kind or "", "docker")
    rendered = formats.render(form, planned.mounts, formats.Options(counters, service))
    if counters and not formats.FORMATS[form].can_add_capability:
        hint = "GPU counters need NVreg_RestrictProfilingToAdminUsers=0 on the nodes."
        output.warn(f"{form} containers are unprivileged, so --counters can add nothing", hint)
    if verify:
        _verify(planned, session)
    if as_json:
        output.as_json({"mounts": [each._asdict() for each in planned.mounts], "args": rendered.args})
    elif rendered.text:
        output.result(rendered.text)


def _spec(text: str | None, tool: Tool) -> Spec | None:
    if text is None:
        return None
    spec = parse_spec(text)
    if "@" in text and spec.tool is not tool:
        raise UsageError(f"--{tool} takes a version of {tool}, not {text}", f"Use --{spec.tool} for that.")
    return spec._replace(tool=tool)


def _verify(planned: Planned, session: Session) -> None:
    from nsysup.doctor.facts import Facts
    from nsysup.operations.verify_mount import verify

    if found := verify(planned, Facts(session.settings, session.stores, about_this_machine=False)):
        output.note(findings.render(found))
        raise NsysupError(f"nsys does not work in {planned.image}", "See the fix above.")
    output.note(f"Verified: {planned.nsys or 'its own nsys'} runs and makes a report in {planned.image}")

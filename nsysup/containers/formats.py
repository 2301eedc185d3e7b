"""Mounts in each runtime's own syntax. A path that a format cannot carry is refused, never mangled."""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nsysup.containers.plan import Mount
from nsysup.errors import NsysupError

# What a shell would split or expand in an unquoted $(…).
_WORDS = r"\s*?\["


class Options(NamedTuple):
    counters: bool = False
    service: str = "app"


class Rendered(NamedTuple):
    args: list[str]
    text: str


class Format(NamedTuple):
    forbidden: str  # The inside of a character class.
    render: Callable[[Sequence[Mount], Options], Rendered]
    can_add_capability: bool = True


def _words(args: list[str]) -> Rendered:
    return Rendered(args, " ".join(args))


def _mount_flags(read_only: str, capability: str) -> Callable[[Sequence[Mount], Options], Rendered]:
    def field(text: str) -> str:
        # The value is CSV. These quotes are for the runtime, and $(…) hands them on as they are.
        return '"' + text.replace('"', '""') + '"' if re.search('[,"]', text) else text

    def render(mounts: Sequence[Mount], options: Options) -> Rendered:
        values = (f"type=bind,{field(f'src={each.source}')},{field(f'dst={each.target}')}" for each in mounts)
        args = [word for value in values for word in ("--mount", f"{value},{read_only}")]
        return _words([*args, capability] if options.counters else args)

    return render


def _enroot(mounts: Sequence[Mount], options: Options) -> Rendered:
    # Any option drops enroot's defaults, so they are spelled out.
    values = (f"{each.source}:{each.target}:none:x-create=auto,rbind,ro" for each in mounts)
    return _words([word for value in values for word in ("--mount", value)])


def _pyxis(mounts: Sequence[Mount], options: Options) -> Rendered:
    return _words([",".join(f"{each.source}:{each.target}:ro" for each in mounts)] if mounts else [])


def _yaml(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False)


def _compose(mounts: Sequence[Mount], options: Options) -> Rendered:
    lines = ["services:", f"  {_yaml(options.service)}:", f"    volumes:{'' if mounts else ' []'}"]
    for mount in mounts:
        source, target = (_yaml(path).replace("$", "$$") for path in mount)
        lines += ["      - type: bind", f"        source: {source}", f"        target: {target}"]
        lines += ["        read_only: true", "        bind: {create_host_path: false}"]
    return Rendered([], "\n".join([*lines, *(["    cap_add: [SYS_ADMIN]"] if options.counters else [])]))


def _kubernetes(mounts: Sequence[Mount], options: Options) -> Rendered:
    """A strategic merge patch for anything with a pod template: a Job, a Deployment, a StatefulSet."""
    volumes, uses = [], []
    for number, mount in enumerate(mounts):
        kind = "File" if mount.is_file else "Directory"
        volumes += [f"  - name: nsysup-{number}", f"    hostPath: {{path: {_yaml(mount.source)}, type: {kind}}}"]
        uses.append(f"      - {{name: nsysup-{number}, mountPath: {_yaml(mount.target)}, readOnly: true}}")
    pod = ["containers:", f"  - name: {_yaml(options.service)}"]
    pod += ["    securityContext: {capabilities: {add: [SYS_ADMIN]}}"] if options.counters else []
    pod += ["    volumeMounts:", *uses, "volumes:", *volumes] if mounts else []
    return Rendered([], "\n".join(["spec:", "  template:", "    spec:", *(f"      {line}" for line in pod)]))


FORMATS = {
    "docker": Format(_WORDS, _mount_flags("readonly", "--cap-add=SYS_ADMIN")),
    "podman": Format(_WORDS, _mount_flags("readonly", "--cap-add=SYS_ADMIN")),
    # Pyxis writes each entry into a double-quoted string of a bash script.
    "pyxis": Format(_WORDS + r',:$`"\\', _pyxis, can_add_capability=False),
    "enroot": Format(_WORDS + r":\\", _enroot, can_add_capability=False),
    "apptainer": Format(_WORDS, _mount_flags("ro", "--add-caps=CAP_SYS_ADMIN")),
    "compose": Format("", _compose),
    "k8s": Format(":", _kubernetes),
}


def render(name: str, mounts: Sequence[Mount], options: Options) -> Rendered:
    for path in (str(path) for mount in mounts for path in mount):
        if bad := re.search(rf"[\x00-\x1f\x7f-\x9f\u2028\u2029\udc80-\udcff{FORMATS[name].forbidden}]", path):
            hint = "Use a store with a plainer path (NSYSUP_ROOT), or another --format."
            raise NsysupError(f"the {name} format cannot carry the {bad[0]!r} in {path!r}", hint)
    return FORMATS[name].render(mounts, options)

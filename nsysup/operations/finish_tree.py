"""Turn a staged tree into one that may be published: the right product, movable, and able to run."""

import re
import time
from typing import NamedTuple

from nsysup import elf, nsys_tree, process
from nsysup.errors import NsysupError
from nsysup.events import Events
from nsysup.files import names_in, remove_tree
from nsysup.operations.stage import Staged
from nsysup.platforms import NSYS, Arch, Tool
from nsysup.settings import Settings
from nsysup.store import receipt
from nsysup.unpack import layout
from nsysup.urls import file_name
from nsysup.versions import Spec, Version, dotted, numbers


class Identity(NamedTuple):
    tool: Tool
    version: Version
    build: str | None


def finish_tree(
    staged: Staged, wanted: Spec | None, arch: Arch, settings: Settings, events: Events, *, cli_only: bool
) -> Identity:
    product, folder = staged.product, staged.unpacked.folder
    tree = product.tree
    _check_product(staged, wanted, arch)
    # A .deb's absolute links assume the place that it would have been installed in.
    for name in layout.confine_links(tree, f"/{tree.relative_to(folder)}"):
        events.warn(f"left out the link {name}, which leads outside the installation")
    identity = _identify(staged, wanted, arch, settings)
    if product.tool is NSYS:
        layout.link_programs(tree, arch)
        _warn_of_importer(staged, arch, settings, events)
    else:
        remove_tree(tree / nsys_tree.CUPTI_LINK_FOLDER)
        nsys_tree.link_cupti_for_nsys(tree, product.binary, identity.version, arch)
    licence = layout.gather_licence(tree, folder)
    for name in (receipt.FILE_LIST, receipt.RECEIPT_FILE):
        remove_tree(tree / name)
    receipt.write_file_list(tree, staged.unpacked.checksums or {})
    receipt.write(
        tree,
        receipt.Receipt(
            tool=product.tool.name,
            version=dotted(identity.version),
            arch=arch.name,
            source=staged.source,
            sha256=staged.sha256,
            verified=staged.verified,
            cli_only=cli_only and product.tool is NSYS,
            licence=licence,
            installed_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        ),
    )
    return identity


def _check_product(staged: Staged, wanted: Spec | None, arch: Arch) -> None:
    product = staged.product
    if wanted and wanted.tool is not product.tool:
        raise NsysupError(f"{staged.source} holds {product.tool}, not {wanted.tool}", "Check the file.")
    machine = elf.machine_of(product.binary)
    built_for = [elf.describe(machine)] if machine else []
    for other in (*built_for, *([product.arch.name] if product.arch else [])):
        if other != arch.name:
            hint = f"Get the {arch} download, or add `--arch {other}` to install this one for other machines."
            raise NsysupError(f"{staged.source} is built for {other}, not {arch}", hint)


def _identify(staged: Staged, wanted: Spec | None, arch: Arch, settings: Settings) -> Identity:
    tool = staged.product.tool
    found = _nsys_version(staged, arch, settings) if tool is NSYS else _cupti_version(staged)
    if wanted and wanted.is_exact:
        # A release's last number is not always the one that its own binary prints.
        if found is None or found[0][: tool.full_length - 1] == wanted.prefix[: tool.full_length - 1]:
            build = wanted.build or (found[1] if found and found[0] == wanted.prefix else None)
            return Identity(tool, wanted.prefix, build)
    elif found is None:
        hint = "Name its full version too: `nsysup install VERSION --from FILE`."
        raise NsysupError(f"cannot tell which version {staged.source} is", hint)
    elif wanted is None or wanted.matches(found[0]):
        return Identity(tool, *found)
    message = f"{staged.source} holds {tool} {dotted(found[0])}, not {wanted.version_text}"
    raise NsysupError(message, "To install it as what it is, use `nsysup install --from` with no version.")


def _nsys_version(staged: Staged, arch: Arch, settings: Settings) -> tuple[Version, str | None] | None:
    binary = staged.product.binary
    inner_path = str(binary.relative_to(staged.unpacked.folder))
    names = (staged.unpacked.label, inner_path, file_name(staged.source))
    named = [found for found in map(nsys_tree.version_in, names) if found]
    if arch is settings.host:
        answer = nsys_tree.ask_version(binary, settings.environ)
        if not answer.ok:
            hint = "If it needs a newer glibc, install an older nsys. The store must not be mounted noexec."
            raise NsysupError(f"this nsys does not run here, so it was not installed: {answer.complaint}", hint)
        own = nsys_tree.version_in(answer.output)
    else:
        built_in = nsys_tree.version_built_in(binary)
        own = (built_in, None) if built_in else None
    if (found := own or next(iter(named), None)) is None:
        return None
    builds = (build for version, build in (found, *named) if version == found[0] and build)
    return found[0], next(builds, None)


def _cupti_version(staged: Staged) -> tuple[Version, None] | None:
    """From a wheel's .dist-info or an archive's top folder. The library's own name gives only a year."""
    for name in (*names_in(staged.unpacked.folder), file_name(staged.source)):
        if match := re.search(r"cupti.*?-([0-9]{1,2}\.[0-9]+\.[0-9]+)(?![0-9])", name):
            return numbers(match[1]), None
    return None


def _warn_of_importer(staged: Staged, arch: Arch, settings: Settings, events: Events) -> None:
    importer = nsys_tree.find_importer(staged.product.binary)
    if importer and arch is settings.host:
        answer = process.run([importer, "--version"], settings.environ, timeout=nsys_tree.VERSION_TIMEOUT)
        if missing := nsys_tree.missing_library(answer.output):
            message = f"this nsys can capture but not write reports here: its importer needs {missing}"
            events.warn(message, "Install that library. `nsysup doctor` names the package.")

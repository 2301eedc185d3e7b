"""Installations, releases and plans, as text and as JSON."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nsysup.render.text import table
from nsysup.store.installation import Installation
from nsysup.store.store import Store
from nsysup.system.urls import redacted
from nsysup.versions import dotted

if TYPE_CHECKING:
    from nsysup.install.plan import Plan

Json = dict[str, object]


def installation_json(installation: Installation) -> Json:
    return {
        "tool": installation.tool.name,
        "version": dotted(installation.version),
        "arch": installation.arch.name,
        "path": installation.folder,
    }


def installed_table(installations: Sequence[Installation], active: Mapping[Installation, str]) -> str:
    """`active` gives, for each active installation, who selected it."""
    rows = []
    for installation in installations:
        reason = active.get(installation)
        name = [installation.tool.name, dotted(installation.version), installation.arch.name]
        rows.append(["*" if reason else " ", *name, installation.folder, f"({reason})" if reason else ""])
    return table(rows)


def plan_json(plan: "Plan", store: Store) -> Json:
    request, spec = plan.request, plan.spec
    artifact = plan.offer.artifacts[0] if plan.offer else None
    is_known_release = spec and plan.offer and plan.offer.release
    row: Json = {
        "tool": spec and spec.tool.name,
        "version": spec and spec._replace(build=None).version_text,
        "arch": request.arch.name,
        "path": str(store.folder(spec.tool, request.arch) / spec.version_text) if spec and is_known_release else None,
        "url": artifact and redacted(artifact.location),
        "sha256": artifact and artifact.checksum and artifact.checksum.sha256,
        "installed": plan.installed is not None,
    }
    return row | (installation_json(plan.installed) if plan.installed else {})


def plan_text(plan: "Plan", store: Store) -> str:
    row = plan_json(plan, store)
    name = f"{row['tool']} {row['version']}" if row["tool"] else "the file"
    if plan.installed:
        return f"{name} ({row['arch']}) is already installed at {row['path']}"
    return f"Would install {name} ({row['arch']})\n  from    {row['url']}\n  sha256  {row['sha256'] or 'not known'}"

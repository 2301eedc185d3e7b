"""Decide what an install must do. A repeat ends here, before anything slow is imported."""

from typing import NamedTuple

from nsysup.activation import shims
from nsysup.events import Events
from nsysup.operations import upkeep
from nsysup.operations.request import Request
from nsysup.operations.resolve import Resolver
from nsysup.settings import Settings, may_write
from nsysup.store.installation import Installation
from nsysup.store.store import Stores
from nsysup.versions import AUTO


class Outcome(NamedTuple):
    installation: Installation
    changed: bool


def install(request: Request, resolver: Resolver, settings: Settings, stores: Stores, events: Events) -> Outcome:
    with upkeep.writing(stores.own):
        was_busy = upkeep.recover(stores.own)
        present = already_there(request, resolver, stores)
        outcome = Outcome(present, False) if present else _fetch(request, resolver, settings, stores, events)
        store = stores.holding(outcome.installation)
        if not outcome.changed and may_write(stores.own.staging):
            if store is stores.own and (was_busy or not present or shims.outdated(store)):
                store.create()
                upkeep.settle(outcome.installation, settings, stores)
            elif not any(shims.is_shim(each.shims / "nsys") for each in stores.all):
                shims.write(stores.own)
    if request.use:
        upkeep.set_default(store if may_write(store.meta) else stores.own, outcome.installation.spec)
    return outcome


def already_there(request: Request, resolver: Resolver, stores: Stores) -> Installation | None:
    """The installation that makes this request a no-op, found without the network."""
    spec = request.spec
    if spec is None or (request.location and not spec.is_exact):
        return None
    # A pin asks for any match, and pip's index may have versions that NVIDIA's folders lack.
    takes_any_match = request.from_pin or (request.via_pip and bool(spec.prefix)) or spec.is_exact
    release = None if takes_any_match else resolver.known(spec, request.arch)
    if release and spec.keyword == AUTO:
        spec = release.spec
    found = stores.find(spec, request.arch)
    if found is None or (release and found.version < release.version) or not (release or spec.prefix):
        return None
    return found if request.is_met_by(found) else None


def _fetch(request: Request, resolver: Resolver, settings: Settings, stores: Stores, events: Events) -> Outcome:
    from nsysup.operations.installer import Installer

    return Outcome(*Installer(request, resolver, settings, stores, events).run())

"""`install --dry-run`: the plan, and nothing done."""

from nsysup.install.plan import Plan, with_plan
from nsysup.install.request import InstallRequest
from nsysup.store.store import Stores


def dry_run(request: InstallRequest, stores: Stores) -> Plan:
    plan = with_plan(request, stores, lambda plan: plan)
    if plan.offer is None and request.spec:  # It is installed. Scripts still ask where it would come from.
        plan = plan._replace(offer=request.source.known_offer(request.spec, request.arch, cli_only=request.cli_only))
    context = request.source.context
    if plan.offer and plan.offer.release:
        for objection in plan.offer.release.objections(context.hardware):
            context.events.warn(objection.reason)
    return plan

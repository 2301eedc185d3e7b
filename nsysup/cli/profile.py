"""nsysup profile"""

import click

from nsysup.cli import output
from nsysup.cli.context import start
from nsysup.profile import checks, run
from nsysup.profile.job import Job, split_command
from nsysup.render import findings

_OUR_FLAGS = ("--sudo", "--no-checks", "--strict", "--help", "-h")


class _ProfileCommand(click.Command):
    """Takes our own options out, and leaves nsys's exactly as they were typed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours: list[str] = []
        theirs: list[str] = []
        rest = list(args)
        while rest and rest[0] != "--" and rest[0].startswith("-"):
            word = rest.pop(0)
            # Each of nsys's options has a value: after =, joined to a short one, or as the next word.
            is_bare = "=" not in word if word.startswith("--") else len(word) == 2
            takes_next = is_bare and word not in _OUR_FLAGS and rest and rest[0] not in ("--", *_OUR_FLAGS)
            words = [word, rest.pop(0)] if takes_next else [word]
            (ours if word.partition("=")[0] in (*_OUR_FLAGS, "--target") else theirs).extend(words)
        left = super().parse_args(ctx, ours)
        command = rest[1:] if rest[:1] == ["--"] else rest
        if ctx.resilient_parsing:  # Only completing a word.
            return left
        if not (command and command[0].strip()):
            ctx.fail("Put -- and then the command to profile, as in: nsysup profile -- python train.py")
        ctx.params["job"] = Job(theirs, split_command(command))
        return left


@click.command(cls=_ProfileCommand, options_metavar="[OPTIONS] [NSYS OPTIONS] -- CMD...")
@click.option("--target", metavar="HOST", help="Profile on this host, through ssh, and bring the report back.")
@click.option("--sudo", is_flag=True, help="Run nsys as root, for GPU counters and CPU sampling.")
@click.option("--no-checks", is_flag=True, help="Run even if doctor's quick checks say that it will fail.")
@click.option("--strict", is_flag=True, help="Fail if there is no report, or one with no kernels.")
def profile(job: Job, target: str | None, sudo: bool, no_checks: bool, strict: bool) -> int:
    """Run `nsys profile`, checked before and after.

    Every other option goes to nsys: --output, --trace, --duration, --delay, --sample and so on.
    """
    settings, stores, events = start()
    try:
        captured = run.capture(run.ProfileRequest(job, target, sudo, not no_checks), settings, stores, events)
    except run.BoundToFail as error:
        output.note(findings.render(error.findings))
        raise
    for path in captured.reports:
        output.note(f"Report: {path}")
    verdict = checks.after(job, captured)
    if verdict.findings:
        output.note(findings.render(verdict.findings))
    return captured.status or int(strict and not verdict.is_good)

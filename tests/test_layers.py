"""The architecture that docs/development.md describes."""

import ast
import sys
from pathlib import Path

import pytest

import nsysup
from nsysup.sources import SOURCE_NAMES
from nsysup.tools import TOOLS

PACKAGE = Path(nsysup.__file__).parent
LAYERS = [
    "cli", "render", "profile", "analysis", "containers", "doctor", "install", "sources", "activation", "catalog",
    "fetch", "unpack", "store", "traces", "machine", "tools", "settings", "system", "versions", "errors",
]  # fmt: skip
ONLY_FOR_CLI = ("os.environ", "os.environb", "os.getenv", "print", "sys.stdout", "sys.stderr", "sys.exit", "click")
SLOW_IMPORTS = {"httpx", "filelock", "tqdm", "isal", "numpy", "packaging", "tarfile", "sqlite3", "subprocess", "yaml"}


def layer_of(name):
    return name.removesuffix(".py")


def modules():
    """Each module's layer, path and text."""
    paths = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]
    return [(layer_of(path.parts[0]), path, (PACKAGE / path).read_text()) for path in paths if path.parts[0][0] != "_"]


def names_used(source):
    """Every dotted name that the code imports or spells, with its aliases undone."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            origin = "relative" if node.level else node.module
            imported |= {alias.asname or alias.name: f"{origin}.{alias.name}" for alias in node.names}
    names = set(imported.values())
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            first, dot, rest = ast.unparse(node).partition(".")
            names.add(imported.get(first, first) + dot + rest)
    return names


def upward_imports(layer, source):
    above = tuple(f"nsysup.{name}." for name in LAYERS[: LAYERS.index(layer)])
    return sorted(name for name in names_used(source) if f"{name}.".startswith((*above, "relative.")))


def uses_of_the_terminal(source):
    return sorted(name for name in names_used(source) if name in ONLY_FOR_CLI or name.startswith("click."))


def branches_on(names, source):
    """The comparisons with any of these constants or strings."""
    comparisons = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Compare))
    branches = []
    for comparison in comparisons:
        sides = [comparison.left, *comparison.comparators]
        operands = [item for side in sides for item in getattr(side, "elts", [side])]
        if any(ast.unparse(operand).removesuffix(".name") in names for operand in operands):
            branches.append(ast.unparse(comparison))
    return branches


def test_each_layer_imports_only_from_those_below():
    upward = {str(path): upward_imports(layer, source) for layer, path, source in modules()}
    assert {path: names for path, names in upward.items() if names} == {}


def test_only_the_cli_prints_or_reads_the_environment():
    uses = [
        (str(path), name)
        for layer, path, source in modules()
        if layer != "cli"
        for name in uses_of_the_terminal(source)
    ]
    assert uses == [("render/text.py", "click"), ("render/text.py", "click.style")]


def test_only_a_tools_or_a_sources_own_folder_asks_which_one_it_is():
    names = {
        "tools": {spelling for tool in TOOLS for spelling in (repr(tool.name), tool.name.upper())},
        "sources": {repr(name) for name in SOURCE_NAMES},
    }
    branches = [
        f"{path}: {branch}"
        for home in names
        for layer, path, source in modules()
        if layer != home
        for branch in branches_on(names[home], source)
    ]
    assert branches == []


@pytest.mark.parametrize(
    "source",
    [
        "import nsysup.cli.main",
        "import nsysup.cli as up",
        "from nsysup import cli",
        "def late():\n    from nsysup.cli.output import note",
        "from ..cli import output",
    ],
)
def test_an_upward_import_is_caught_however_it_is_spelled(source):
    assert upward_imports("store", source)
    assert upward_imports("store", source.replace("cli", "system").replace("..", "nsysup.")) == []


@pytest.mark.parametrize(
    "source",
    ["from os import environ", "import os as system\nsystem.environ['A']", "from click import echo", "print(1)"],
)
def test_a_use_of_the_terminal_is_caught_however_it_is_spelled(source):
    assert uses_of_the_terminal(source)


@pytest.mark.parametrize("source", ["tool is not NSYS", "tool.name == 'nsys'", "tool in (CUPTI, NSYS)"])
def test_a_branch_on_a_tool_is_caught_however_it_is_spelled(source):
    assert branches_on({"'nsys'", "NSYS"}, source) == [source]


@pytest.mark.parametrize("words", [["which"], ["list"], ["use", "2031"], ["install", "2031.1"]])
def test_everyday_commands_import_nothing_slow(box, words):
    box.install("2031.1.1.10")

    def imports(*argv):
        lines = box.call(*argv, PYTHONPROFILEIMPORTTIME=1).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    loaded = imports(box.program, *words) - imports(sys.executable, "-c", "import click")
    assert "nsysup.settings" in loaded
    assert loaded & SLOW_IMPORTS == set()

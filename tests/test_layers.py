"""The architecture that docs/development.md describes."""

import ast
import sys
from pathlib import Path

import pytest

import nsysup

PACKAGE = Path(nsysup.__file__).parent
LAYERS = "cli operations doctor containers activation catalog fetch unpack store machine reports".split()  # noqa: SIM905
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py")) if path.name != "__main__.py"]


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def nodes(module):
    return ast.walk(ast.parse((PACKAGE / module).read_text()))


def test_each_layer_imports_only_from_those_below():
    upward = [
        f"{module} imports {name}"
        for module in MODULES
        for node in nodes(module)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("nsysup")
        for name in (f"{node.module}.{alias.name}" for alias in node.names)
        if depth(name.split(".")[1]) < depth(module.parts[0])
    ]
    assert upward == []


def test_only_the_cli_prints_or_reads_the_environment():
    forbidden = {"os.environ", "os.getenv", "print", "sys.stdout", "sys.stderr", "sys.exit", "click"}
    found = [
        f"{module}: {ast.unparse(node)}"
        for module in MODULES
        if module.parts[0] != "cli"
        for node in nodes(module)
        if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in forbidden
    ]
    assert found == []


@pytest.mark.parametrize("words", [["which"], ["list"], ["use", "2031"], ["install", "2031.1"]])
def test_everyday_commands_import_nothing_slow(box, words):
    box.install("2031.1.1.10")

    def imports(*argv):
        lines = box.call(*argv, PYTHONPROFILEIMPORTTIME=1).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    loaded = imports(box.program, *words) - imports(sys.executable, "-c", "import click")
    assert "nsysup.settings" in loaded
    assert not loaded & {"httpx", "filelock", "tqdm", "isal", "numpy", "packaging", "tarfile", "sqlite3", "subprocess"}

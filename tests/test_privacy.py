"""An underscore means private to one package: no other package may use such a name."""

import ast
from collections import defaultdict
from pathlib import Path

import robustreg

ROOT = Path(robustreg.__file__).parent
SELVES = ("self", "cls", "super()")


def package_of(path):
    """The modules directly under the root count as one package."""
    return path.parts[0] if len(path.parts) > 1 else ""


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def trespasses(sources):
    """Imports of another package's private modules or names, and uses of its private members.

    A subclass may use what it inherits. A member counts as a package's own if it defines one of
    that name.
    """
    trees = {path: ast.parse(source) for path, source in sources.items()}
    own = defaultdict(set)
    for path, tree in trees.items():
        own[package_of(path)].update(defined_names(tree))
    for path, tree in trees.items():
        here = package_of(path)
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("robustreg."):
                _, package, *rest = node.module.split(".")
                owner = package if (ROOT / package).is_dir() else ""
                if owner != here and any(map(is_private, [*rest, *(a.name for a in node.names)])):
                    yield f"{path}:{node.lineno}: {ast.unparse(node)}"
            elif (
                isinstance(node, ast.Attribute)
                and is_private(node.attr)
                and ast.unparse(node.value) not in SELVES
                and node.attr not in own[here]
            ):
                yield f"{path}:{node.lineno}: {ast.unparse(node)}"


def test_no_package_uses_the_private_names_of_another():
    sources = {p.relative_to(ROOT): p.read_text(encoding="utf-8") for p in ROOT.rglob("*.py")}
    assert list(trespasses(sources)) == []


def test_a_planted_trespass_is_found():
    source = "from robustreg.norms._l1 import L1\nL1()._value(x)"
    assert len(list(trespasses({Path("solvers/planted.py"): source}))) == 2
    assert not list(trespasses({Path("norms/planted.py"): source + "\ndef _value(): pass"}))

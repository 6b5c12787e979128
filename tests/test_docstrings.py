"""`help()` tells a stranger what every public function takes and returns."""

import importlib
import inspect
import re

import pytest

import robustreg as rr

MODULES = [rr, *(importlib.import_module(f"robustreg.{n}") for n in {*dir(rr)} - {*rr.__all__})]
PUBLIC = {f"{m.__name__}.{name}": getattr(m, name) for m in MODULES for name in m.__all__}

LONGEST_ANNOTATION = 80
"""Evaluated, NumPy's `ArrayLike` alone prints as hundreds of characters."""


def is_ours(value):
    return getattr(value, "__module__", "").startswith("robustreg.")


def documented():
    """Each public function, class, method and property once, under the first name it has."""
    found = {}
    for name, value in sorted(PUBLIC.items()):
        found.setdefault(value, name)
        for key, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            if not key.startswith("_") and inspect.isroutine(function) and is_ours(function):
                found.setdefault(member, f"{name}.{key}")
    return {name: value for value, name in found.items()}


def sections(docstring):
    """The unindented lines under each NumPy-style heading."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    entries = (re.findall(r"^\S.*", body, re.MULTILINE) for body in parts[1::2])
    return dict(zip(parts[::2], entries, strict=True))


def is_made_by_users(cls):
    """A result is made by the library, and documents its attributes in place of arguments."""
    found = sections(inspect.getdoc(cls))
    return is_ours(cls.__init__) and ("Parameters" in found or "Attributes" not in found)


def faults(value):
    if not (docstring := inspect.getdoc(value)):
        yield "no docstring"
        return
    if not callable(value) or (inspect.isclass(value) and not is_made_by_users(value)):
        return
    found, signature = sections(docstring), inspect.signature(value)
    taken = {name for name in signature.parameters if name != "self"}
    listed = set()
    for entry in found.get("Parameters", []) + found.get("Other Parameters", []):
        names, _, kind = entry.partition(" : ")
        listed.update(re.findall(r"\w+", names))
        # A list of many names refers to another docstring for them.
        if not kind and not names.startswith("*") and names.count(",") < 2:
            yield f"no type for {names}"
    if taken - listed:
        yield f"Parameters lacks {', '.join(sorted(taken - listed))}"
    if listed - taken:
        yield f"Parameters has {', '.join(sorted(listed - taken))}, which it does not take"
    returns = not inspect.isclass(value) and signature.return_annotation not in (None, "None")
    if returns and not found.keys() & {"Returns", "Yields"}:
        yield "no Returns"
    annotations = [p.annotation for p in signature.parameters.values()]
    printed = map(inspect.formatannotation, [*annotations, signature.return_annotation])
    if any(len(text) > LONGEST_ANNOTATION or "robustreg." in text for text in printed):
        yield "unreadable signature: add `from __future__ import annotations`"


DOCUMENTED = documented()


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_public_name_documents_its_arguments_and_its_result(name):
    assert list(faults(DOCUMENTED[name])) == []


def test_planted_faults_are_found():
    def planted(size, norm: rr.Norm) -> int:
        """A summary.

        Parameters
        ----------
        size, other
            A size.
        """

    kinds = [" ".join(fault.split()[:2]) for fault in faults(planted)]
    assert kinds[:4] == ["no type", "Parameters lacks", "Parameters has", "no Returns"]
    assert kinds[4:] == ["unreadable signature:"]
    assert {"robustreg.Problem.solve", "robustreg.Solution.support"} <= DOCUMENTED.keys()

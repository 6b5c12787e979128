"""Programs written against one release must run on the next, so the API is pinned.

After adding to it, run `python -m tests.test_public_api`. The file only gains lines: a signature
that gains an argument is pinned beside its earlier forms, all of which must still be served.
"""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import robustreg as rr

PINNED = Path(__file__).with_name("public_api.txt")
SUBPACKAGES = ["datasets", "estimators", "plots", "sizing", "testing", "theory"]


def public_objects():
    modules = [rr, *(importlib.import_module(f"robustreg.{name}") for name in SUBPACKAGES)]
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def signature(function):
    """The parameters' names, kinds and defaults. How annotations print varies with Python."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def is_ours(member):
    return getattr(member, "__module__", "").startswith("robustreg")


def members(name, cls):
    constructor = signature(cls.__init__) if is_ours(cls.__init__) else ""
    # Results are made by the library, from arguments that are private.
    is_result = hasattr(cls, "_card") and cls not in (rr.Problem, rr.theory.ErrorSet)
    yield name + ("" if is_result else constructor.replace("self, ", "").replace("self", ""))
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    own = {key for base in filter(is_ours, cls.__mro__) for key in vars(base)}
    for key in sorted(key for key in {*own, *fields} if not key.startswith("_")):
        member = getattr(cls, key, None)
        if key not in fields and (inspect.isfunction(member) or inspect.ismethod(member)):
            yield from [f"{name}.{key}{signature(member)}"] if is_ours(member) else []
        elif not key.startswith("set_"):  # scikit-learn writes its set_*_request into subclasses.
            yield f"{name}.{key}"


def described():
    lines = []
    for name, value in sorted(public_objects().items()):
        lines += members(name, value) if inspect.isclass(value) else [name + signature(value)]
    return lines


def pinned():
    return PINNED.read_text(encoding="utf-8").splitlines()


def parsed(line):
    """The name, the arguments that may come by position, and the others."""
    name, _, rest = line.partition("(")
    arguments = re.split(r", (?=\*|\w+(?:=|, |$))", rest[:-1]) if rest[:-1] else []
    star = next((at for at, a in enumerate(arguments) if a.startswith("*")), len(arguments))
    return name, arguments[:star], set(arguments[star:]) - {"*"}


def serves(new, old):
    """Whether every call that the `old` signature took means the same under the `new` one."""
    (_, ours, named), (_, theirs, wanted) = parsed(new), parsed(old)
    added = [*ours[len(theirs) :], *(named - wanted)]
    return (
        len(ours) >= len(theirs)
        and all(a == b or a.startswith(f"{b}=") for a, b in zip(ours, theirs, strict=False))
        and wanted <= {*named, *ours}
        and all("=" in argument or argument.startswith("*") for argument in added)
    )


def test_every_released_name_and_signature_is_still_served():
    present = {parsed(line)[0]: line for line in described()}
    names = {line: parsed(line)[0] for line in pinned()}
    assert [
        old for old, n in names.items() if n not in present or not serves(present[n], old)
    ] == []


def test_everything_public_is_pinned():
    assert sorted(set(described()) - set(pinned())) == []


def test_a_changed_default_or_order_is_a_break():
    assert serves("f(a, b=1, c=2, *, d=3, e=4)", "f(a, b=1, *, d=3)")
    breaks = ["f(a, b=2, *, d=3)", "f(a, c=2, b=1, *, d=3)", "f(a, b=1)", "f(a, b=1, *, d=3, e)"]
    assert not any(serves(new, "f(a, b=1, *, d=3)") for new in breaks)


def test_importing_loads_no_extra():
    program = "import sys, robustreg.sizing, robustreg.theory; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    extras = {"dask", "ipywidgets", "joblib", "matplotlib", "pandas", "polars", "sklearn"}
    assert not extras & set(loaded)


if __name__ == "__main__":
    added = sorted(set(described()) - set(pinned()))
    PINNED.write_text("\n".join([*pinned(), *added]) + "\n", encoding="utf-8")

"""Programs written against one release must run on the next, so the API is pinned.

After adding to it, run `python -m tests.test_public_api` and check that the diff only adds.
"""

import dataclasses
import importlib
import inspect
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


def test_names_and_signatures_are_as_released():
    assert described() == PINNED.read_text(encoding="utf-8").splitlines()


def test_importing_loads_no_extra():
    program = "import sys, robustreg.sizing, robustreg.theory; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    extras = {"dask", "ipywidgets", "joblib", "matplotlib", "pandas", "polars", "sklearn"}
    assert not extras & set(loaded)


if __name__ == "__main__":
    PINNED.write_text("\n".join(described()) + "\n", encoding="utf-8")

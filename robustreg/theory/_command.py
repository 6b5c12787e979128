"""Run Sivakumar and Banerjee's experiments, save their numbers, and draw the figures."""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robustreg.theory._experiments import Study, phase_transition, robustness
from robustreg.theory._figures import draw

_STRUCTURES, _NOISES = ("l1", "group", "k-support"), ("student", "contaminated")

_SMALL_TRANSITION = {"n_features": [60], "n_samples": [10, 40, 90], "taus": [0.5], "trials": 3}
_SMALL_ROBUSTNESS = {"n_features": 20, "n_samples": 60, "trials": 2}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m robustreg.theory", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--jobs", type=int, help="the number of workers, or -1 for all cores")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--small", action="store_true", help="run a version that takes seconds")
    mode.add_argument("--redraw", action="store_true", help="draw from the numbers saved in OUT")
    options = parser.parse_args(arguments)
    if options.jobs == 0 or (options.redraw and options.jobs):
        parser.error("--jobs takes a number other than 0, and has no effect with --redraw")
    paths = {name: options.out / f"{name}.csv" for name in (*_STRUCTURES, *_NOISES)}
    if options.small and any(path.exists() for path in paths.values()):
        parser.error(f"--small would replace the results in {options.out}. Give another folder.")
    try:
        if not options.redraw:
            options.out.mkdir(parents=True, exist_ok=True)
            for name, path in paths.items():
                _save(_run(name, options.small, options.jobs), path)
        studies = {name: _load(path, parser) for name, path in paths.items()}
        draw(studies, options.out)
    except OSError as error:
        parser.error(str(error))
    for name, study in studies.items():
        counts = [f"{study[kind].sum()} {kind}" for kind in ("fits", "conic", "uncertified")]
        print(f"{name}: {', '.join(counts)}")


def _run(name: str, small: bool, n_jobs: int | None) -> Study:
    is_transition = name in _STRUCTURES
    sizes: Any = (_SMALL_TRANSITION if is_transition else _SMALL_ROBUSTNESS) if small else {}
    experiment = phase_transition if is_transition else robustness
    return experiment(name, n_jobs=n_jobs, progress=True, **sizes)


def _save(study: Study, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(study.records[0])
        writer.writerows([f"{value:.6g}" for value in row.values()] for row in study.records)


def _load(path: Path, parser: argparse.ArgumentParser) -> Study:
    with path.open(newline="", encoding="utf-8-sig") as file:
        try:
            records = [
                {key: int(text) if text.isdigit() else float(text) for key, text in row.items()}
                for row in csv.DictReader(file, restval="")
            ]
        except ValueError:
            records = []
    if not records:
        parser.error(f"{path} is not a whole table of numbers. Run without --redraw to remake it.")
    return Study(path.stem, records)

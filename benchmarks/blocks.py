"""Fits from Parquet on two small workers: python -m benchmarks.blocks FOLDER [ROWS].

The files are written to FOLDER if they are not there. The peer is dask-glm, if it is installed.
"""

import resource
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, get_task_stream

import robustreg as rr

COLUMNS, ROWS_PER_FILE = [f"x{at}" for at in range(50)], 100_000
FITS = {
    "ℓ2, FeatureWise": ("y", {"uncertainty": rr.FeatureWise(0.01, per_sample=True)}),
    "squared": ("y", {"loss": rr.SquaredError()}),
    "quantile, ℓ1": ("y", {"loss": rr.Quantile(0.9), "penalty": 0.001 * rr.L1()}),
    "logistic": ("label", {"loss": rr.Logistic()}),
}


def write(folder, n_rows):
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(n_rows // ROWS_PER_FILE):
        if not (file := folder / f"{at:05}.parquet").exists():
            rng = np.random.default_rng(at)
            X = rng.normal(size=(ROWS_PER_FILE, len(COLUMNS))) + rng.normal(size=(ROWS_PER_FILE, 1))
            y = X[:, :5] @ [1, -2, 1, 0.5, -0.5] + rng.standard_t(3, ROWS_PER_FILE)
            frame = pd.DataFrame(X, columns=COLUMNS).assign(y=y, label=1.0 * (y > 0))
            frame.to_parquet(file, use_dictionary=False)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def peer(frame, response):
    from dask_glm.algorithms import newton
    from dask_glm.families import Logistic, Normal

    X = frame[COLUMNS].assign(one=1.0).to_dask_array(lengths=True)
    y = frame[response].to_dask_array(lengths=True).rechunk(X.chunks[:1])
    return np.asarray(newton(X, y, family=Logistic if response == "label" else Normal, tol=1e-4))


def main(folder, n_rows=20_000_000):
    write(Path(folder), int(n_rows))
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # For its health page.
    options["memory_limit"] = "1.5GB"
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        frame = dd.read_parquet(folder)
        parts = frame.to_delayed(optimize_graph=False)
        read = min(
            timed(lambda: client.gather(client.compute([p.shape for p in parts])))[1]
            for _ in range(2)
        )
        print(f"One read: {read:.1f} s")
        found = {}
        for name, (response, declared) in FITS.items():
            with get_task_stream(client) as stream:
                problem, first = timed(
                    partial(rr.Problem, frame[COLUMNS], frame[response], **declared)
                )
                found[name], rest = timed(problem.solve)
            blocks = sum("robustreg-block" in str(task["key"]) for task in stream.data)
            passes, seconds = round(blocks / len(parts)), first + rest
            print(
                f"{name}: {passes} passes, {seconds:.1f} s, {seconds / passes / read:.2f} times "
                f"the reads, gap {found[name].gap:.0e}, peak MB of the client {peak_megabytes()} "
                f"and the workers {max(client.run(peak_megabytes).values())}",
                flush=True,
            )
        for name in ("squared", "logistic") if find_spec("dask_glm") else ():
            coef, seconds = timed(partial(peer, frame, FITS[name][0]))
            difference = np.abs(coef[:-1] - found[name].coef).max()
            print(f"dask-glm, {name}: {seconds:.1f} s, coefficients within {difference:.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:])

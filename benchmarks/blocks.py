"""Fits from Parquet on two small workers, beside a plain read of the files and beside dask-glm.

    python -m benchmarks.blocks FOLDER [--rows 20000000] [--peer-seconds 100]

The files that FOLDER lacks are written first. It needs 420 bytes for each row.
"""

import argparse
import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask_glm.algorithms import newton
from dask_glm.families import Logistic, Normal
from distributed import Client, LocalCluster, WorkerPlugin

import robustreg as rr
from benchmarks.command import print_heading, print_row

COLUMNS, ROWS_PER_FILE, WORKERS = [f"x{at}" for at in range(50)], 100_000, 2
FITS = {
    "ℓ2": ("y", {}),
    "quantile 0.9, ℓ1": ("y", {"loss": rr.Quantile(0.9), "penalty": 0.001 * rr.L1()}),
    "logistic": ("label", {"loss": rr.Logistic()}),
}
LARGE_ROWS, LARGE_WORKERS, LINK = 10**9, 100, 1.25e9
"""The cluster on paper. Each worker has a link of 10 Gbit/s."""


@dataclass
class Measured:
    """All but `seconds` is processor time. The scheduler is a thread of the client's process."""

    result: object
    seconds: float
    client_seconds: float
    scheduler_seconds: float
    worker_seconds: float
    client_bytes: int
    worker_bytes: int

    @property
    def peaks(self):
        return f"{self.worker_bytes / 1e6:.0f}", f"{self.client_bytes / 1e6:.0f}"


class ResultSizes(WorkerPlugin):
    """Notes the pickled size of what the first block returns in each pass."""

    def setup(self, worker):
        self.worker, worker.result_sizes = worker, []

    def transition(self, key, start, finish, **_):
        is_first = isinstance(key, tuple) and "robustreg-block" in key[0] and key[1] == 0
        if is_first and (start, finish) == ("executing", "memory"):
            self.worker.result_sizes.append(len(pickle.dumps(self.worker.data[key])))


def take_sizes(dask_worker):
    sizes, dask_worker.result_sizes = dask_worker.result_sizes, []
    return sizes


def write(file):
    if not file.exists():
        rng = np.random.default_rng(int(file.stem))
        X = rng.normal(size=(len(COLUMNS), ROWS_PER_FILE)).T + rng.normal(size=(ROWS_PER_FILE, 1))
        y = X[:, :5] @ [1, -2, 1, 0.5, -0.5] + rng.standard_t(3, ROWS_PER_FILE)
        frame = pd.DataFrame(X, columns=COLUMNS).assign(y=y, label=1.0 * (y > 0))
        frame.to_parquet(part := file.with_suffix(".part"), use_dictionary=False)
        part.rename(file)


def measure(client, name, work):
    """Resident memory is sampled every 20 ms."""
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    peaks, done = np.zeros(len(processes), int), threading.Event()

    def watch():
        while not done.wait(0.02):
            with suppress(psutil.NoSuchProcess):  # Dask restarts a worker that is out of memory.
                np.maximum(peaks, [process.memory_info().rss for process in processes], out=peaks)
        return time.thread_time()

    def clocks():
        busy = sum(client.run(time.process_time).values())
        return np.array([time.perf_counter(), time.thread_time(), time.process_time(), busy])

    with ThreadPoolExecutor(1) as pool:
        watching, start = pool.submit(watch), clocks()
        try:
            result = work()
        finally:
            done.set()
        seconds, own, total, busy = clocks() - start
    print(f"{name}: {seconds:.1f} s", file=sys.stderr)
    return Measured(
        result, seconds, own, total - own - watching.result(), busy, peaks[0], peaks[1:].max()
    )


def read(client, *collections):
    parts = [part for one in collections for part in one.to_delayed(optimize_graph=False)]
    client.gather(client.compute([part.shape for part in parts]))


def fit(frame, response, declared):
    problem = rr.Problem(frame[COLUMNS], frame[response], **declared)
    return problem, problem.solve()


def as_arrays(file, response):
    table = pd.read_parquet(file, columns=[*COLUMNS, response])
    return table[COLUMNS].assign(one=1.0).to_numpy(), table[response].to_numpy().copy()


def peer(files, response, most_steps):
    """dask-glm's Newton method, which is told the files' lengths and does not standardize."""
    blocks, steps = [dask.delayed(as_arrays, nout=2)(file, response) for file in files], []

    class Counted(Logistic if response == "label" else Normal):
        @classmethod
        def gradient(cls, *arguments):
            steps.append(None)
            return super().gradient(*arguments)

    X = da.concatenate(
        [da.from_delayed(X, (ROWS_PER_FILE, len(COLUMNS) + 1), float) for X, _ in blocks]
    )
    y = da.concatenate([da.from_delayed(y, (ROWS_PER_FILE,), float) for _, y in blocks])
    coef = newton(X, y, family=Counted, tol=1e-3, max_iter=most_steps - 1, normalize=False)
    return np.asarray(coef), len(steps)


def print_table(header, rows):
    print_heading(*header)
    for row in rows:
        print_row(*row)


def compare(client, files, peer_seconds):
    frame, n_blocks = dd.read_parquet(list(map(str, files))), len(files)
    for response, declared in FITS.values():  # So that imports and compiling are not timed.
        fit(frame.partitions[:WORKERS], response, declared)
    client.register_plugin(ResultSizes())
    reads = [measure(client, "read", partial(read, client, frame)) for _ in range(2)]
    plain = min(reads, key=lambda one: one.seconds)
    selected = measure(client, "X and y", partial(read, client, frame[COLUMNS], frame.y))
    idle = measure(client, "idle", partial(time.sleep, 5))
    on_paper = partial(scaled_up, n_blocks, idle.scheduler_seconds / idle.seconds)

    def row(name, passes, found, objective=None, accuracy=""):
        seconds, ratio = f"{found.seconds:.1f}", f"{found.seconds / passes / plain.seconds:.2f}"
        value = "" if objective is None else f"{objective:.9g}"
        return name, passes, seconds, ratio, *found.peaks, value, accuracy

    rows = [row("plain read", 1, plain), row("read, then select X and y", 1, selected)]
    costs, ours = [["plain read", *on_paper(plain, 0)]], {}
    for name, (response, declared) in FITS.items():
        found = ours[name] = measure(client, name, partial(fit, frame, response, declared))
        sizes = [size for own in client.run(take_sizes).values() for size in own]
        solution = found.result[1]
        rows.append(row(name, len(sizes), found, solution.objective, f"gap {solution.gap:.0e}"))
        costs.append([name, *on_paper(found, sum(sizes))])
    most_steps = 1  # That solves least squares, and shows how many steps the time allows.
    for name in ("ℓ2", "logistic"):
        found = measure(
            client, f"dask-glm, {name}", partial(peer, files, FITS[name][0], most_steps)
        )
        (coef, steps), (problem, solution) = found.result, ours[name].result
        objective = problem.objective(coef[:-1], coef[-1])
        note = f"{objective / solution.objective - 1:+.0e} from ours"
        note += f", {found.seconds / ours[name].seconds:.1f} times our time"
        note += ", stopped for time" * (name == "logistic" and steps == most_steps)
        rows.append(row(f"dask-glm, {name}", steps, found, objective, note))
        most_steps = max(int(peer_seconds / found.seconds), 1)

    size = sum(file.stat().st_size for file in files)
    print(f"{n_blocks * ROWS_PER_FILE:,} × {len(COLUMNS)} in {n_blocks} files, {size / 1e9:.1f} GB")
    header = "Fit", "Passes", "Seconds", "Per pass, in reads", "Worker MB", "Client MB"
    print_table([*header, "Objective", "Accuracy"], rows)
    print(
        f"\nOver all passes. The last three are for {LARGE_ROWS:,} rows on {LARGE_WORKERS} workers."
    )
    header = "Fit", "Client s", "Worker s a block", "Scheduler s a block", "MB returned a block"
    print_table([*header, "Workers s", "Scheduler s", "Network s"], costs)


def scaled_up(n_blocks, idle_share, found, n_bytes):
    """What one block costs, and how long each resource would be busy on the large cluster.

    Results are merged four at a time, so a third as many again cross the network. The scheduler
    is busy for `idle_share` of the time even with no tasks, and that is left out.
    """
    work, blocks = found.worker_seconds / n_blocks, LARGE_ROWS / ROWS_PER_FILE
    scheduling = (found.scheduler_seconds - idle_share * found.seconds) / n_blocks
    each = blocks / LARGE_WORKERS
    totals = each * work, blocks * scheduling, each * 4 / 3 * n_bytes / LINK
    costs = (
        f"{found.client_seconds:.1f}",
        f"{work:.3f}",
        f"{scheduling:.4f}",
        f"{n_bytes / 1e6:.1f}",
    )
    return *costs, *(f"{total:.0f}" for total in totals)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--peer-seconds", type=float, default=100, help="about dask-glm's limit")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    n_files = max(given.rows // ROWS_PER_FILE, WORKERS)
    files = [given.folder / f"{at:05}.parquet" for at in range(n_files)]
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # For its health page.
    with (
        LocalCluster(
            n_workers=WORKERS, threads_per_worker=1, memory_limit="1.5GB", **options
        ) as cluster,
        Client(cluster) as client,
    ):
        client.gather(client.map(write, files))
        compare(client, files, given.peer_seconds)


if __name__ == "__main__":
    main()

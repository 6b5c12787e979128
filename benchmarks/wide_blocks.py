"""The passes, processor time and peak memory of one unpenalized fit to wide data in blocks.

    python -m benchmarks.wide_blocks NAME [--rows 200000] [--columns 2000] [--seed 0]

The blocks are drawn again in every pass, so X is never held. All the work is in this process.

`l2`, `logistic`, `huber` and `quantile` fit easy data. In `zeros`, `censored` and `censored-huber`
the tied rows are barely enough to hold the fit, and in `close` about as many tie to 8 digits.
`rare` has sparse dummies, very unequal weights and classes that barely overlap.
"""

import argparse
import resource
import time

import dask
import dask.array as da
import numpy as np

import robustreg as rr

_BLOCK_ENTRIES = 10_000_000

LOSSES = {
    "l2": rr.L2(),
    "logistic": rr.Logistic(),
    "huber": rr.Huber(),
    "quantile": rr.Quantile(0.9),
    "zeros": rr.Quantile(0.7),
    "censored": rr.Quantile(0.5),
    "censored-huber": rr.Huber(),
    "close": rr.Huber(),
    "rare": rr.Logistic(),
}

_ROWS_OF_A_LEVEL = 40


def response(name, signal, rng):
    noise, chance = rng.normal(size=len(signal)), rng.random(len(signal))
    special = {
        "logistic": signal + noise > 1,
        "zeros": np.exp(signal / 4 + noise) * (chance > 0.7),
        "censored": np.maximum(signal + noise - 1.3, 0),
        "censored-huber": np.maximum(signal + noise - 1.5, 0),
        "close": signal + noise * np.where(chance < 0.46, 1e-8, 1),
        "rare": signal + noise / 100 > 0,
    }
    return special.get(name, signal + noise)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=LOSSES)
    for name, default in {"rows": 200_000, "columns": 2000, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    shape = _BLOCK_ENTRIES // given.columns, given.columns
    n_blocks, rng, reads = given.rows // shape[0], np.random.default_rng(given.seed + 99), []
    useful, is_rare = rng.normal(size=(n_blocks, shape[0], 4)), given.name == "rare"

    def block(at):
        reads.append(at)
        values = np.random.default_rng([given.seed, at]).random(shape)
        if is_rare:
            values[:] = values < _ROWS_OF_A_LEVEL / given.rows
        else:
            values = (values - 0.5) * 12**0.5
        values[:, :4] = useful[at]
        return values

    blocks = [da.from_delayed(dask.delayed(block)(at), shape, float) for at in range(n_blocks)]
    X, y = da.concatenate(blocks), response(given.name, useful.sum(axis=2).ravel(), rng)
    weights, start = rng.exponential(size=len(y)) ** 3 if is_rare else None, time.process_time()
    with dask.config.set(scheduler="synchronous"):
        solution = rr.Problem(X, y, loss=LOSSES[given.name], sample_weight=weights).solve()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{len(reads) // n_blocks} passes, {solution.status}, {seconds:.0f} s, {peak >> 10} MB")


if __name__ == "__main__":
    main()

"""Seeded random problems that cover the losses, regularizers and sets, hard regimes included."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import robustreg as rr

SHAPES = [(8, 3), (20, 50), (30, 30), (60, 12), (40, 160), (150, 40), (15, 300), (2500, 6)]
DESIGNS = [
    "gaussian",
    "correlated",
    "duplicates",
    "collinear",
    "binary",
    "sparse",
    "units",
    "heavy",
]
RESPONSES = ["noisy", "heavy", "ties", "exact", "quiet"]
LOSSES = ["l2", "l1", "quantile", "squared"]
MORE_LOSSES = ["huber", "expectile", "insensitive", "hinge", "logistic"]
CONIC_LOSSES = ["top-k", "custom", "custom margin"]
SETS = [
    "entries", "relative", "rows", "rows by row", "budget", "columns", "ℓ1.5 columns", "covariance",
    "offset", "wasserstein 1", "wasserstein 2", "sum",
]  # fmt: skip
PENALTIES = [
    "l1", "weighted l1", "l2", "group", "latent group", "k-support", "owl", "top-k",
    "sparse group", "l1 + l2", "none",
]  # fmt: skip


def design(rng, kind, n, m):
    X = rng.standard_t(2, (n, m)) if kind == "heavy" else rng.standard_normal((n, m))
    if kind == "correlated":
        X = 0.3 * X + rng.standard_normal((n, 1))
    elif kind == "duplicates":
        X[:, m // 2 :] = X[:, : m - m // 2]
    elif kind == "collinear":  # Smooth curves sampled finely, as in spectra.
        bumps = np.exp(-(((np.linspace(0, 1, m) - rng.random((6, 1))) / 0.2) ** 2))
        X = rng.standard_normal((n, 6)) @ bumps + 1e-4 * X
    elif kind == "binary":
        X = (X > 0.5) * 1.0
    elif kind == "sparse":
        X = sp.csc_array(X * (rng.random((n, m)) < 0.2))
    elif kind == "units":
        X = (X + rng.choice([0, 5, 1e4], m)) * 10 ** rng.uniform(-1.5, 1.5, m)
    return X


def response(rng, kind, X):
    n, m = X.shape
    spread = (X.toarray() if sp.issparse(X) else X).std(axis=0)
    coef = rng.standard_normal(m) * (np.arange(m) < 5) / np.where(spread > 0, spread, 1)
    noise = rng.standard_cauchy(n) if kind == "heavy" else rng.standard_normal(n)
    y = X @ coef + {"exact": 0, "quiet": 1e-4}.get(kind, 1) * noise
    return np.round(y) if kind == "ties" else y


def penalty(rng, kind, m):
    groups, k = rng.integers(0, max(m // 4, 1), m), int(rng.integers(1, min(m, 12) + 1))
    weights = rng.uniform(0.2, 2, m) * (rng.random(m) > 1.5 / m)
    windows = [list(range(start, min(start + 5, m))) for start in range(0, m, 3)]
    return {
        "l1": rr.L1(),
        "weighted l1": rr.L1(weights),
        "l2": rr.L2(),
        "group": rr.GroupL2(groups, "sqrt_size"),
        "latent group": rr.LatentGroupL2(windows),
        "k-support": rr.KSupport(k),
        "owl": rr.OWL(np.sort(rng.choice(np.linspace(0.5, 3, 20), m))[::-1]),
        "top-k": rr.TopK(k - rng.choice([0, 0.5]), weights),
        "sparse group": rr.L1(0.5) + rr.GroupL2(groups),
        "l1 + l2": rr.L1(weights) + rr.L2(),
        "none": None,
    }[kind]


def measured(rng, kind, y, tau):
    """The response, as labels if the loss needs them, and the loss."""
    size = float(np.median(np.abs(y - np.median(y))) or np.abs(y).max() or 1)
    loss = {
        "l2": rr.L2(),
        "l1": rr.L1(),
        "quantile": rr.Quantile(tau),
        "squared": rr.SquaredError(),
        "huber": rr.Huber(1 + tau),
        "expectile": rr.Expectile(tau),
        "insensitive": rr.EpsilonInsensitive(tau * size),
        "hinge": rr.Hinge(),
        "logistic": rr.Logistic(),
        "top-k": rr.TopK(max(tau * len(y), 1)),
        "custom": rr.CustomLoss(lambda r: cp.huber(r / size, tau) + cp.pos(r / size)),
        "custom margin": rr.CustomLoss(lambda m: cp.square(cp.pos(1 - m)), margin=True),
    }[kind]
    if getattr(loss, "margin", False):
        rank = np.argsort(np.argsort(y, kind="stable"))
        y = np.where(rank < len(y) * rng.choice([0.1, 0.3, 0.5]), 1.0, -1.0)
    return y, loss


def uncertainty(rng, kind, X):
    """A set whose errors are a random share of each column's spread."""
    (n, m), share = X.shape, 10 ** rng.uniform(-2.5, -0.3)
    spread = (X.toarray() if sp.issparse(X) else X).std(axis=0)
    sizes = share * np.where(spread > 0, spread, 1)
    size, factor = float(np.median(sizes)), rng.standard_normal((5, m)) * sizes
    budget = rr.FeatureWise(sizes, rr.L1(), per_sample=True)
    return {
        "entries": rr.EntryWise(sizes),
        "relative": rr.EntryWise(relative=share),
        "rows": rr.RowWise(size),
        "rows by row": rr.RowWise(size * rng.choice([0, 1, 2], n) + size * np.eye(1, n)[0]),
        "budget": budget,
        "columns": rr.FeatureWise(sizes, per_sample=True),
        "ℓ1.5 columns": rr.FeatureWise(sizes, rr.Lp(1.5), per_sample=True),
        "covariance": rr.Covariance(factor=factor),
        "offset": rr.Offset(rr.EntryWise(sizes)),
        "wasserstein 1": rr.Wasserstein(size),
        "wasserstein 2": rr.Wasserstein(size, order=2),
        "sum": rr.EntryWise(sizes / 2) + 0.5 * budget,
    }[kind]


def random_robust_problem(seed, shapes=SHAPES[:6]):
    """A problem with any loss and any set, and its description. Its rule may be only a bound."""
    rng = np.random.default_rng([seed, 1])
    loss = str(rng.choice([*MORE_LOSSES, *MORE_LOSSES, *CONIC_LOSSES, *LOSSES]))
    kind = str(rng.choice(SETS))
    structure = str(rng.choice(["none", "none", "l1", "weighted l1", "l2", "group"]))
    problem, description = random_problem(seed, loss, structure, shapes)
    weights = problem.sample_weight
    if weights is not None and rng.random() < 0.7:
        weights = np.ceil(weights)
    noise = uncertainty(rng, kind, problem.X)
    robust = problem.replace(uncertainty=noise, sample_weight=weights, allow_bound=True)
    return robust, f"{description}, under {kind}"


def random_problem(seed, loss=None, structure=None, shapes=SHAPES):
    """A problem, and a line that describes it. `loss` and `structure` are random unless given."""
    rng = np.random.default_rng(seed)
    n, m = shapes[rng.integers(len(shapes))]
    columns, rows, *drawn = (
        str(rng.choice(kinds)) for kinds in (DESIGNS, RESPONSES, LOSSES, PENALTIES)
    )
    loss, structure = loss or drawn[0], structure or drawn[1]
    X = design(rng, columns, n, m)
    y = response(rng, rows, X) * 10.0 ** rng.integers(-3, 4)
    tau = rng.choice([0.01, 0.1, 0.3, 0.5, 0.7, 0.99])
    y, measure = measured(rng, loss, y, tau)
    weights = rng.choice([0, 0.5, 1, 3], n) + np.eye(1, n)[0] if rng.random() < 0.25 else None
    if loss == "top-k":
        weights = None
    if getattr(measure, "margin", False) and weights is not None:
        weights[[y.argmin(), y.argmax()]] = 1
    options = {
        "fit_intercept": bool(rng.random() < 0.8),
        "sample_weight": weights,
        "bounds": (0, None) if rng.random() < 0.15 else None,
    }
    norm, share = penalty(rng, structure, m), 10 ** rng.uniform(-2.5, 0.1)
    if norm is not None:
        norm = share * _rough_critical_scale(X, y, loss, tau, norm, options["fit_intercept"]) * norm
    used = [name for name, value in options.items() if value is not None and value is not False]
    description = f"{n}×{m} {columns}/{rows}, {measure!r} + {share:.2g}·{structure}, {used}"
    return rr.Problem(X, y, loss=measure, penalty=norm, **options), description


def _rough_critical_scale(X, y, loss, tau, norm, fit_intercept):
    r = y - fit_intercept * (np.quantile(y, tau) if loss == "quantile" else y.mean())
    score = {
        "l2": r / (np.linalg.norm(r) or 1),
        "l1": np.sign(r),
        "quantile": (tau - (r < 0)) / len(r),
        "squared": r / len(r),
        "expectile": r / len(r),
        "top-k": tau * np.sign(r),
        "custom": np.sign(r) / len(r) / (np.median(np.abs(r)) or 1),
    }.get(loss, np.sign(r) / len(r) / 2)
    g = X.T @ (score - fit_intercept * score.mean())
    direction = norm.prox(g, 1e-9) * (np.abs(g) >= 0.7 * np.abs(g).max())
    return (g @ direction) / (norm(direction) or np.inf) or 1.0

"""Computations share a pass for as long as their answers fit into memory."""

from types import SimpleNamespace

from robustreg.solvers.blocks import _passes


def test_questions_that_grow_wait_for_a_later_pass(monkeypatch):
    monkeypatch.setattr(_passes, "_MOST_ENTRIES", 10)
    shared = []

    def run(work, merge, deadline):
        answers = merge([work(None), work(None)])
        shared.append(len(answers))
        return answers

    def asking(number):
        (small,) = yield _passes.Sums(lambda slab: [number], entries=1)
        (large,) = yield _passes.Sums(lambda slab: [10 * number], entries=6)
        return small + large

    results = _passes.share_passes(SimpleNamespace(run=run), [asking(k) for k in range(5)])
    assert results == [22 * k for k in range(5)]
    assert shared == [5, 2, 2, 1]

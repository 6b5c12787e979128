"""Running several fits side by side, with one pass over the data for each round of questions."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeAlias

from robustreg._data.blocks import BlockData, Slab
from robustreg.solvers._settings import Settings


class Question(Protocol):
    def __call__(self, slab: Slab) -> Any:
        """The answer for some rows. It must not change them."""

    def merged(self, answers: Sequence[Any]) -> Any: ...


Fit: TypeAlias = Generator[Question, Any, None]

_MOST_ENTRIES = 8_000_000
"""Fits share a pass for as long as their answers hold no more numbers than this."""


def run(
    data: BlockData,
    fits: Sequence[Fit],
    entries: int,
    settings: Settings,
    on_pass: Callable[[], Any],
) -> None:
    """Run the fits to their ends, or until the deadline. An answer has about `entries` numbers."""
    waiting, width = list(fits), max(_MOST_ENTRIES // entries, 1)
    asking: dict[Fit, Question] = {}
    with suppress(TimeoutError):
        while waiting or asking:
            while waiting and len(asking) < width and settings.seconds_left > 0:
                _advance(waiting.pop(0), None, asking)
            if settings.seconds_left <= 0 or not asking:
                break
            questions = list(asking.values())
            work, merge = partial(_answers, questions), partial(_merged, questions)
            for fit, answer in zip(
                list(asking), data.run(work, merge, settings.deadline), strict=True
            ):
                _advance(fit, answer, asking)
            on_pass()


def _advance(fit: Fit, answer: Any, asking: dict[Fit, Question]) -> None:
    try:
        asking[fit] = fit.send(answer)
    except StopIteration:
        asking.pop(fit, None)


def _answers(questions: Sequence[Question], slab: Slab) -> list[Any]:
    return [question(slab) for question in questions]


def _merged(questions: Sequence[Question], parts: Sequence[list[Any]]) -> list[Any]:
    return [question.merged([part[at] for part in parts]) for at, question in enumerate(questions)]

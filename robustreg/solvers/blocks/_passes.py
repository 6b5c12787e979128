"""Running several fits side by side, with one pass over the data for each round of questions."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from robustreg._data.blocks import BlockData, Slab, View

T = TypeVar("T")
U = TypeVar("U")


class Question(Protocol):
    @property
    def entries(self) -> int:
        """About how many numbers an answer holds."""

    def __call__(self, slab: Slab) -> Any:
        """The answer for some rows. It must not change them."""

    def merged(self, answers: Sequence[Any]) -> Any: ...


Asking: TypeAlias = Generator[Question, Any, T]
"""A computation that yields a question about the rows, is sent the answer, and so on to its end."""

_MOST_ENTRIES = 8_000_000
"""Questions join a pass until their answers hold this many numbers."""


@dataclass(frozen=True, eq=False)
class Sums:
    """The question whose answer is the sum over the slabs of each of the values of `terms`."""

    terms: Callable[[Slab], Sequence[Any]]
    entries: int = 1

    def __call__(self, slab: Slab) -> Sequence[Any]:
        return self.terms(slab)

    def merged(self, answers: Sequence[Sequence[Any]]) -> list[Any]:
        return [sum(values) for values in zip(*answers, strict=True)]


@dataclass(frozen=True, eq=False)
class Together:
    """The question whose answer is the list of the answers to several."""

    questions: Sequence[Question]

    @property
    def entries(self) -> int:
        return sum(question.entries for question in self.questions)

    def __call__(self, slab: Slab) -> list[Any]:
        return [question(slab) for question in self.questions]

    def merged(self, answers: Sequence[list[Any]]) -> list[Any]:
        return [q.merged([part[at] for part in answers]) for at, q in enumerate(self.questions)]


class Beside(Generic[T]):
    """A computation that can go on in the passes of others. It begins when it is first used."""

    _question: Question | None
    _result: T

    def __init__(self, asking: Asking[T]) -> None:
        self._asking, self.has_begun = asking, False

    def during(self, other: Asking[U]) -> Asking[U]:
        """`other`, with this one's questions added to its own."""
        leader = Beside(other)
        # The leader comes last, since no answer is handed out once it has ended.
        yield from Beside.until(lambda: leader._pending() is None, self, leader)
        return leader._result

    def finished(self) -> Asking[T]:
        while (question := self._pending()) is not None:
            self._advance((yield question))
        return self._result

    @staticmethod
    def until(is_over: Callable[[], bool], *several: "Beside[Any]") -> Asking[None]:
        """Shared passes for these, until all have ended or it `is_over`."""
        while not is_over():
            asked = {one: question for one in several if (question := one._pending()) is not None}
            if not asked:
                return
            answers = yield Together(list(asked.values()))
            for one in asked:
                if not is_over():
                    one._advance(answers.pop(0))

    def _pending(self) -> Question | None:
        if not self.has_begun:
            self.has_begun = True
            self._advance(None)
        return self._question

    def _advance(self, found: Any) -> None:
        try:
            self._question = self._asking.send(found)
        except StopIteration as stop:
            self._question, self._result = None, stop.value


def answer(question: Question) -> Asking[Any]:
    return (yield question)


def through(view: View, asking: Asking[T]) -> Asking[T]:
    """`asking`, about the rows as `view` shows them."""
    found = None
    while True:
        try:
            question = asking.send(found)
        except StopIteration as stop:
            return stop.value
        found = yield _Through(view, question)


def share_passes(
    data: BlockData,
    askings: Sequence[Asking[Any]],
    deadline: float = np.inf,
    on_pass: Callable[[], Any] = lambda: None,
) -> list[Any]:
    """What each computation returns, or None for one that the time did not suffice for."""
    results: list[Any] = [None] * len(askings)
    waiting, asked = list(range(len(askings)))[::-1], dict[int, Question]()

    def advance(at: int, found: Any) -> None:
        try:
            asked[at] = askings[at].send(found)
        except StopIteration as stop:
            asked.pop(at, None)
            results[at] = stop.value

    def run_pass() -> None:
        # A fit's later questions may be larger than its first, and then the latest fits wait.
        totals = np.cumsum([question.entries for question in asked.values()])
        chosen = list(asked)[: 1 + np.searchsorted(totals, _MOST_ENTRIES)]
        questions = Together([asked[at] for at in chosen])
        answers = data.run(questions, questions.merged, deadline)
        for at, found in zip(chosen, answers, strict=True):
            advance(at, found)

    # Without a deadline, a timeout is the data source's own, and must be seen.
    with suppress(*[TimeoutError] * (deadline < np.inf)):
        while time.monotonic() < deadline and (waiting or asked):
            if waiting and sum(question.entries for question in asked.values()) < _MOST_ENTRIES:
                advance(waiting.pop(), None)
                continue
            run_pass()
            on_pass()
    return results


@dataclass(frozen=True, eq=False)
class _Through:
    view: View
    question: Question

    @property
    def entries(self) -> int:
        return self.question.entries

    def __call__(self, slab: Slab) -> Any:
        return self.view.applied(self.question, slab)

    def merged(self, answers: Sequence[Any]) -> Any:
        given = [found for found in answers if found is not None]
        return self.question.merged(given) if given else None

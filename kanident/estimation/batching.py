"""Runs many jobs' procedures side by side, so that their tensor work is done in batches.

A procedure is a generator. It yields the tensor work that it needs, and is sent the answers. Work of one
shape is stacked, whichever job it comes from; a job that runs alone is a batch of one.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from typing import Any, Protocol, Self, cast


class Work[Answer](Protocol):
    def shape(self, device: str) -> Hashable:
        """Equal for work that is worth stacking."""

    @classmethod
    def run(cls, batch: Sequence[Self], device: str) -> Sequence[Answer]: ...


type Procedure[T] = Generator[Sequence[Work[Any]], Sequence[object], T]


def perform[T](works: Sequence[Work[T]]) -> Procedure[Sequence[T]]:
    """The one place where a procedure yields: `answers = yield from perform(works)` keeps the answers' type."""
    answers = yield works
    return cast(Sequence[T], answers)


def run_together[T](procedures: Sequence[Procedure[T]], device: str) -> Iterator[tuple[int, T | Exception]]:
    """Yields each procedure's position and its outcome, as it ends."""
    answers: dict[int, Sequence[object]] = dict.fromkeys(range(len(procedures)), ())
    while answers:
        waiting: dict[int, Sequence[Work[Any]]] = {}
        for position, answer in answers.items():
            try:
                waiting[position] = _resume(procedures[position], answer)
            except StopIteration as end:
                yield position, end.value
            except Exception as error:
                yield position, error
        done = _run_all([work for asked in waiting.values() for work in asked], device)
        answers = {position: [done[id(work)] for work in asked] for position, asked in waiting.items()}


def _resume[T](procedure: Procedure[T], answers: Sequence[object]) -> Sequence[Work[Any]]:
    """Runs it up to its next request. Work that failed raises its error inside the procedure."""
    for answer in answers:
        if isinstance(answer, Exception):
            return procedure.throw(answer)
    return procedure.send(answers) if answers else next(procedure)


def _run_all(works: Sequence[Work[Any]], device: str) -> dict[int, object]:
    batches: dict[Hashable, list[Work[Any]]] = defaultdict(list)
    for work in works:
        batches[work.shape(device)].append(work)
    return {id(w): answer for batch in batches.values() for w, answer in zip(batch, _run(batch, device), strict=True)}


def _run(batch: Sequence[Work[Any]], device: str) -> Sequence[object]:
    """A batch that fails, as when it does not fit in memory, is halved until the fault is one member's alone."""
    try:
        return type(batch[0]).run(batch, device)
    except Exception as error:
        if len(batch) == 1:
            return [error]
    half = len(batch) // 2
    return [*_run(batch[:half], device), *_run(batch[half:], device)]

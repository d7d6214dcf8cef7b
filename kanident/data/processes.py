"""Runs work in a child process, where it can hold the GIL, run out of memory or crash, and harm no caller.

A child outlives its task and takes the next, because starting one costs far more than most tasks.
It ends when its pipe closes.
"""

import atexit
import mmap
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from kanident.data.limits import MEGABYTE
from kanident.schema.errors import KanidentError

RETIRE_BYTES = 512 * MEGABYTE  # a child that has grown past this is ended, which gives its memory back
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Child = subprocess.Popen[bytes]


class ChildLostError(Exception):
    """The child died, or ran out of its time or memory."""


class Processes:
    """As many children as there are calls at once."""

    def __init__(self, **environment: str) -> None:
        self._environment = ONE_THREAD | environment
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        atexit.register(self._end_all)

    def call[*Arguments, Answer](
        self, seconds: float, work: Callable[[*Arguments], Answer], *arguments: *Arguments
    ) -> Answer:
        """A `KanidentError` is raised as it is, and any other as a `ChildProcessError` that holds its traceback."""
        child = self._take()
        assert child.stdin and child.stdout
        self._busy.add(child)
        deadline = threading.Timer(seconds, child.kill)
        deadline.daemon = True
        deadline.start()
        outcome: Any = MemoryError()
        retire = True
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                pickle.dump((work, arguments), child.stdin, pickle.HIGHEST_PROTOCOL)
                child.stdin.flush()
                outcome, retire = pickle.load(child.stdout)
        finally:
            deadline.cancel()
            self._busy.remove(child)
            if retire:
                _end(child)
            else:
                self._idle.append(child)
        if isinstance(outcome, MemoryError):
            raise ChildLostError
        if isinstance(outcome, Exception):
            raise outcome
        return cast(Answer, outcome)

    def _take(self) -> Child:
        with suppress(IndexError):
            while (child := self._idle.pop()).poll() is not None:
                _end(child)
            return child
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | self._environment,
        )

    def _end_all(self) -> None:
        for child in list(self._busy):
            child.kill()
        while self._idle:
            _end(self._idle.pop())


def _end(child: Child) -> None:
    child.kill()
    with suppress(OSError), child:  # closes the pipes and waits
        pass


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    with suppress(EOFError):
        while True:
            pickle.dump((_outcome(*pickle.load(sys.stdin.buffer)), _has_grown()), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _outcome(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return work(*arguments)
    except KanidentError as error:
        return error.with_traceback(None)
    except MemoryError:
        return MemoryError()
    except BaseException:  # a Rust panic is no Exception
        return ChildProcessError(traceback.format_exc())


def _has_grown() -> bool:
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * mmap.PAGESIZE > RETIRE_BYTES
    return False


if __name__ == "__main__":
    _serve()

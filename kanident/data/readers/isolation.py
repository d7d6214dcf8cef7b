"""Runs a parser in a child process with bounded memory and time, so that no file can harm the caller.

A child outlives its task and takes the next, because starting one costs far more than reading a small file.
It ends when its pipe closes.
"""

import atexit
import mmap
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from kanident.data.limits import MAX_READER_BYTES, MAX_READER_SECONDS, MEGABYTE
from kanident.schema.errors import KanidentError, RecordError, RecordTooLargeError

MAX_CHILDREN = 2  # each may take MAX_READER_BYTES of memory
RETIRE_BYTES = 512 * MEGABYTE  # a child that has grown past this is ended, which gives its memory back
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}

Child = subprocess.Popen[bytes]

_idle: list[Child] = []
_turns = threading.BoundedSemaphore(MAX_CHILDREN)


def isolated(function: str, what: str, content: bytes, *arguments: Any) -> Any:
    """Calls `module:function`, which this process need not import. `what` names the kind of file for messages."""
    with _turns:
        child = _take_child()
        assert child.stdin and child.stdout
        deadline = threading.Timer(MAX_READER_SECONDS, child.kill)
        deadline.start()
        outcome: Any = MemoryError()
        retire = True
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                pickle.dump((function, (content, *arguments)), child.stdin, pickle.HIGHEST_PROTOCOL)
                child.stdin.flush()
                outcome, retire = pickle.load(child.stdout)
        finally:
            deadline.cancel()
            if retire:
                _end(child)
            else:
                _idle.append(child)
    if isinstance(outcome, MemoryError):
        raise RecordTooLargeError(
            f"The {what} is damaged, or takes more than {MAX_READER_BYTES // MEGABYTE} MB or {MAX_READER_SECONDS} s "
            "to read. Save it again, or send less of it."
        )
    if isinstance(outcome, KanidentError):
        raise outcome
    if isinstance(outcome, Exception):
        raise RecordError(
            f"The {what} is damaged or of a kind that is not supported. Save it again, or send it as CSV."
        ) from outcome
    return outcome


def _take_child() -> Child:
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _end(child)
        return child
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | ONE_THREAD,
    )


def _end(child: Child) -> None:
    child.kill()
    with suppress(OSError), child:  # closes the pipes and waits
        pass


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    _limit_memory()
    with suppress(EOFError):
        while True:
            pickle.dump((_outcome(*pickle.load(sys.stdin.buffer)), _has_grown()), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _outcome(function: str, arguments: tuple[Any, ...]) -> Any:
    module, _, name = function.partition(":")
    try:
        return getattr(import_module(module), name)(*arguments)
    except KanidentError as error:
        return error.with_traceback(None)
    except MemoryError:
        return MemoryError()
    except BaseException as error:  # a Rust panic is no Exception
        return ValueError(repr(error))


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_READER_BYTES, MAX_READER_BYTES))


def _has_grown() -> bool:
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * mmap.PAGESIZE > RETIRE_BYTES
    return False


if __name__ == "__main__":
    _serve()

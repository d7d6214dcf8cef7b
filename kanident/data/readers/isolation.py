"""Runs a parser with bounded memory and time, so that no file can harm the caller."""

import sys
import threading
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from kanident.data.limits import MAX_READER_BYTES, MAX_READER_SECONDS, MEGABYTE
from kanident.data.processes import ChildLostError, Processes
from kanident.schema.errors import RecordError, RecordTooLargeError

MAX_PARSERS = 2  # each may take MAX_READER_BYTES of memory

_parsers = Processes(ARROW_DEFAULT_MEMORY_POOL="system")
_turns = threading.BoundedSemaphore(MAX_PARSERS)


def isolated(function: str, what: str, content: bytes, *arguments: Any) -> Any:
    """Calls `module:function`, which this process need not import. `what` names the kind of file for messages."""
    try:
        with _turns:
            return _parsers.call(MAX_READER_SECONDS, _parse, function, content, arguments)
    except ChildLostError:
        raise RecordTooLargeError(
            f"The {what} is damaged, or takes more than {MAX_READER_BYTES // MEGABYTE} MB or {MAX_READER_SECONDS} s "
            "to read. Save it again, or send less of it."
        ) from None
    except ChildProcessError as error:
        raise RecordError(
            f"The {what} is damaged or of a kind that is not supported. Save it again, or send it as CSV."
        ) from error


def _parse(function: str, content: bytes, arguments: tuple[Any, ...]) -> Any:
    _limit_memory()
    return resolve_name(function)(content, *arguments)


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_READER_BYTES, MAX_READER_BYTES))

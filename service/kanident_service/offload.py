"""Runs what holds the GIL or much memory where it cannot stall other requests."""

import math
from collections.abc import Callable
from functools import partial

import anyio

from kanident.data.limits import MAX_READER_SECONDS
from kanident.data.processes import ChildLostError, Processes
from kanident.schema.errors import RecordError
from kanident_service.shares import Shares

RENDERING_SECONDS = 120  # the largest report takes a few

_readers = Processes()
_renderers = Processes()
# A renderer takes about 300 MB, so calls queue for one. It starts when first needed, and ends with this process.
_ONE_AT_A_TIME = Shares(total=1, each=1)
_UNLIMITED = anyio.CapacityLimiter(math.inf)  # the callers' shares already limit the processes


async def in_reader[*Arguments, Answer](work: Callable[[*Arguments], Answer], *arguments: *Arguments) -> Answer:
    try:
        return await _wait_for(partial(_readers.call, MAX_READER_SECONDS, work, *arguments))
    except ChildLostError:
        raise RecordError(
            "The upload could not be read within the limits of time and memory, and may be damaged. "
            "Save it again, as CSV if you can, or send less."
        ) from None


async def in_renderer[*Arguments, Answer](
    owner: str, work: Callable[[*Arguments], Answer], *arguments: *Arguments
) -> Answer:
    async with _ONE_AT_A_TIME.of(owner):
        return await _wait_for(partial(_renderers.call, RENDERING_SECONDS, work, *arguments))


async def _wait_for[Answer](call: Callable[[], Answer]) -> Answer:
    return await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=_UNLIMITED)

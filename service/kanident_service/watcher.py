"""Wakes the requests that wait on a job. However many wait, the store sees one query for each poll."""

import asyncio
import contextlib
from collections.abc import Iterator

from anyio import to_thread

from kanident_worker.announcements import Listener
from kanident_worker.store.database import UNAVAILABLE
from kanident_worker.store.jobs import Jobs

_POLL_SECONDS = 0.5  # for the ends that nobody announces: a lost message, the sweeper, another API process


class Watcher:
    def __init__(self, jobs: Jobs, listener: Listener) -> None:
        self._jobs = jobs
        self._listener = listener
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self.closed = False

    @contextlib.contextmanager
    def watching(self, job_id: str) -> Iterator[asyncio.Event]:
        """Enter before reading the job, so that no change falls between the reading and the wait."""
        changed = asyncio.Event()
        waiters = self._waiters.setdefault(job_id, set())
        waiters.add(changed)
        try:
            yield changed
        finally:
            waiters.remove(changed)
            if not waiters:
                del self._waiters[job_id]

    async def wait(self, changed: asyncio.Event, seconds: float) -> bool:
        """Whether it is worth waiting any further."""
        if self.closed:
            return False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await changed.wait()
            changed.clear()
            return True
        return False

    def wake(self, job_id: str) -> None:
        for changed in self._waiters.get(job_id, ()):
            changed.set()

    def close(self) -> None:
        self.closed = True
        for job_id in self._waiters:
            self.wake(job_id)

    async def listen(self) -> None:
        async for job_id in self._listener.changes():
            self.wake(job_id)

    async def poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if watched := set(self._waiters):
                with contextlib.suppress(*UNAVAILABLE):
                    for job_id in watched - await to_thread.run_sync(self._jobs.unfinished, watched):
                        self.wake(job_id)

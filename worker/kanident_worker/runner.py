"""A worker process: claims jobs and runs them through the pipeline."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from pydantic_core import to_json

from kanident.data.storage import load_record
from kanident.schema.options import Options
from kanident.schema.traces import Identification
from kanident_worker.announcements import announcer_for
from kanident_worker.attempt import TICK_SECONDS, Attempt
from kanident_worker.broker import RECOUNT_SECONDS
from kanident_worker.pipeline import LoadedJob, Pipeline
from kanident_worker.settings import Settings
from kanident_worker.store.claims import Claim, Claims, Success
from kanident_worker.store.database import UNAVAILABLE, connect

GPU_BATCH_SIZE = 256  # one job's matrices are far too small to keep a GPU busy
_RENEWALS_PER_LEASE = 4  # so that one or two late reports do not make a live process count as dead
_LOOK_SECONDS = 0.05  # between looks at the queue, while it holds only jobs that this process may not start

log = logging.getLogger(__name__)


def stored_form(job_id: str, found: Identification) -> Success:
    # model_dump_json would write a NaN as null, which could not be read back as a float.
    traces = to_json(found.traces.model_dump(), inf_nan_mode="constants")
    return Success(job_id, found.result.verdict, to_json(found.result), traces, found.checkpoint())


def _replace_process(reason: str) -> NoReturn:
    log.warning("Replacing this worker process", extra={"cause": reason})
    os._exit(1)


class _Interrupted(BaseException):
    """Stops the pipeline between its stages' reports. As no Exception, it passes the pipeline's own handlers."""


class Runner:
    """Made and run in its process's main thread, where signals arrive."""

    def __init__(self, settings: Settings, node: str, announce_to: str, pipeline: Pipeline) -> None:
        self._settings = settings
        self._node = node
        self._pipeline = pipeline
        self._device = pipeline.resolve_device(settings.device)
        self._batch_size = settings.batch_size or (1 if self._device == "cpu" else GPU_BATCH_SIZE)
        self._claims = Claims(connect(settings), settings.lease_seconds, settings.processes)
        self._announcer = announcer_for(announce_to)
        self._attempt: Attempt | None = None
        self._interruptible: Attempt | None = None
        signal.signal(signal.SIGUSR2, self._interrupt)
        pipeline.warm_up(self._device)
        threading.Thread(target=self._keep, name="keeper", daemon=True).start()
        log.info("Worker process is ready", extra={"device": self._device})

    def run_next(self) -> None:
        try:
            claim = self._claim()
        except UNAVAILABLE as error:  # the jobs stay in the store, and their messages are sent again
            log.warning("Cannot reach the store", extra={"cause": str(error)})
            time.sleep(RECOUNT_SECONDS)
            return
        if claim:
            self._attempt = Attempt(claim, self._node, self._claims, self._announcer, self._settings)
            try:
                self._run(claim, self._attempt)
            finally:
                self._attempt = None

    def _claim(self) -> Claim | None:
        """Keeps its message for a while if only slow jobs wait. Else it would use up theirs, and they would be late."""
        deadline = time.monotonic() + RECOUNT_SECONDS
        while True:
            claim = self._claims.claim(self._node, self._device, self._batch_size, self._settings.batch_samples)
            if claim or time.monotonic() > deadline or not self._claims.any_queued():
                return claim
            time.sleep(_LOOK_SECONDS)

    def _interrupt(self, *_: object) -> None:
        if self._interruptible and self._interruptible.made_way:
            self._interruptible = None
            raise _Interrupted

    def _outcomes(self, batch: list[LoadedJob], attempt: Attempt) -> Iterator[tuple[int, Identification | Exception]]:
        """Only the pipeline may be interrupted, and never a write to the store."""
        device = self._pipeline.resolve_device(self._settings.device, min(job.options.weights for job in batch))
        if device != self._device:
            attempt.move_to(device)
        outcomes = self._pipeline.identify_many(batch, device)
        while True:
            try:
                try:
                    self._interruptible = attempt
                    outcome = next(outcomes)
                finally:
                    self._interruptible = None
            except StopIteration, _Interrupted:
                return
            yield outcome

    def _run(self, claim: Claim, attempt: Attempt) -> None:
        waiting = {job.id for job in claim.jobs}
        faults = set()

        def end(job_id: str, outcome: Identification | Exception) -> None:
            if isinstance(outcome, Exception):
                faults.add(type(outcome).__name__)
                attempt.fail(job_id, outcome)
            else:
                attempt.succeed(stored_form(job_id, outcome))
            waiting.discard(job_id)

        try:
            batch = [
                LoadedJob(
                    load_record(job.record), Options.model_validate_json(job.options), partial(attempt.report, job.id)
                )
                for job in claim.jobs
            ]
            for position, outcome in self._outcomes(batch, attempt):
                end(claim.jobs[position].id, outcome)
        except Exception as error:
            faults.add(type(error).__name__)
            attempt.crash(sorted(waiting), error)
        attempt.close()
        if "AcceleratorError" in faults:
            _replace_process("a CUDA error, after which no CUDA call of the process can succeed")

    def _keep(self) -> None:
        """Shows that this process is alive, and looks after the running attempt."""
        report_at = 0.0
        while True:
            attempt = self._attempt
            try:
                if attempt:
                    attempt.tick()
                    if attempt.made_way:
                        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)
                if time.monotonic() >= report_at:
                    self._claims.report_alive(f"{self._node}/{os.getpid()}", self._node, self._device)
                    report_at = time.monotonic() + self._settings.lease_seconds / _RENEWALS_PER_LEASE
            except UNAVAILABLE:
                pass  # tried again at the next tick; the sweeper reports it
            except Exception:
                log.exception("Could not look after the running jobs")
            if attempt and attempt is self._attempt and attempt.stuck:
                _replace_process("a stopped job did not end")
            time.sleep(TICK_SECONDS)

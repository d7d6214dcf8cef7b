"""A Celery worker in a thread of this process, with its pool of processes. Both modes run this."""

import contextlib
import logging
import multiprocessing
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import billiard
from celery.worker import state

from kanident_worker.broker import celery_app
from kanident_worker.memory_transport import wake_worker
from kanident_worker.pipeline import Pipeline
from kanident_worker.settings import Settings
from kanident_worker.store.claims import Claims
from kanident_worker.store.database import UNAVAILABLE

log = logging.getLogger(__name__)


def _check_device(pipeline: Pipeline, device: str) -> None:
    """Raises at start-up for a GPU that is not there. It asks another process, to keep torch out of this one."""
    if device.startswith("cuda"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(pipeline.resolve_device, device).result()


class WorkerNode:
    def __init__(self, settings: Settings, claims: Claims, announce_to: str, pipeline: Pipeline) -> None:
        _check_device(pipeline, settings.device)
        self._settings = settings
        self._claims = claims
        self.name = f"{secrets.token_hex(4)}@{socket.gethostname()}"
        app = celery_app(settings)
        app.conf.update(
            include=["kanident_worker.task"],
            kanident_runner={"settings": settings, "node": self.name, "announce_to": announce_to, "pipeline": pipeline},
        )
        self._consuming = threading.Event()
        self._worker = app.WorkController(
            hostname=self.name,
            concurrency=settings.processes,
            ready_callback=lambda _: self._consuming.set(),
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        self._thread = threading.Thread(target=self._worker.start, name="celery", daemon=True)

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        """Returns once the processes are started. They take some seconds more to load torch."""
        self._thread.start()
        self._consuming.wait(timeout=5)

    def drain(self, hurry: Callable[[], bool]) -> None:
        """Takes no more jobs, lets the running ones end, and gives back those that outlast the drain time."""
        state.should_stop = 0
        wake_worker()
        deadline = time.monotonic() + self._settings.drain_seconds
        while self.alive and time.monotonic() < deadline and not hurry():
            self._thread.join(0.1)
        for process in billiard.active_children():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        with contextlib.suppress(*UNAVAILABLE):  # then their leases run out
            for job_id in self._claims.release(self.name):
                log.info("Job was given back to the queue", extra={"job_id": job_id})

"""Runs the API or a worker until it is told to stop, and then drains it."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading

import uvicorn

from kanident_service.backend import Backend
from kanident_worker.logs import configure_logging
from kanident_worker.node import WorkerNode
from kanident_worker.pipeline import Pipeline
from kanident_worker.settings import Settings, SetupError
from kanident_worker.store.claims import Claims
from kanident_worker.store.database import open_store

_REQUEST_DRAIN_SECONDS = 5  # short, since the running jobs have ended by then
_KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep an idle connection, so that they close it first

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, backend: Backend) -> None:
        super().__init__(config)
        self._backend = backend
        self.worker_died = False

    async def on_tick(self, counter: int) -> bool:
        self.worker_died = self._backend.node is not None and not self._backend.node.alive
        return self.worker_died or await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Still answers while the worker drains, so that those who wait on a running job get its result."""
        log.info("Stopping")
        await asyncio.to_thread(self._backend.stop, lambda: self.force_exit)
        self._backend.watcher.close()
        await super().shutdown(sockets)


def _event_on(*signals: signal.Signals) -> threading.Event:
    event = threading.Event()
    for number in signals:
        signal.signal(number, lambda *_: event.set())
    return event


def _give_children_huge_pages() -> None:
    """Readers and workers otherwise spend an eighth of a long record's time on faulting in fresh memory."""
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


def _bind(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from error


def serve(settings: Settings, pipeline: Pipeline) -> int:
    from kanident_service.access import check_exposure

    check_exposure(settings)
    configure_logging(settings)
    _give_children_huge_pages()
    stop = _event_on(signal.SIGINT, signal.SIGTERM)
    listener = _bind(settings)
    backend = Backend(settings, pipeline)
    try:
        backend.start()
        from kanident_service.app import create_app  # while the worker loads torch

        config = uvicorn.Config(
            create_app(settings, backend),
            log_config=None,
            access_log=settings.log_level == "debug",
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_REQUEST_DRAIN_SECONDS,
        )
        server = _Server(config, backend)
        gc.freeze()  # a full collection over the libraries' objects would hold up every request
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("Serving at http://%s:%d", host, listener.getsockname()[1])
        if not stop.is_set():
            server.run([listener])
        return int(server.worker_died)
    finally:
        backend.stop()


def work(settings: Settings, pipeline: Pipeline) -> int:
    if settings.broker_url is None:
        raise SetupError("A worker needs KANIDENT_BROKER_URL. Without a broker, `kanident serve` runs its own worker.")
    configure_logging(settings)
    _give_children_huge_pages()
    stop = _event_on(signal.SIGINT, signal.SIGTERM)
    claims = Claims(open_store(settings), settings.lease_seconds)
    node = WorkerNode(settings, claims, settings.broker_url, pipeline)
    node.start()
    while node.alive and not stop.wait(0.5):
        pass
    died = not node.alive
    log.info("Stopping")
    second_interrupt = _event_on(signal.SIGINT)
    node.drain(second_interrupt.is_set)
    return int(died)

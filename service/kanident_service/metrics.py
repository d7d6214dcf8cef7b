"""Prometheus metrics. Those of jobs come from the store, so every API process reports the same."""

import contextlib
import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client import REGISTRY, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kanident.schema.job import Status
from kanident_worker.store.database import UNAVAILABLE
from kanident_worker.store.jobs import Jobs

_REQUESTS = Histogram("kanident_request_seconds", "Time to answer, with any wait.", ["operation", "status"])


class RequestTimer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                operation = getattr(scope.get("route"), "name", None) or "other"
                _REQUESTS.labels(operation, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timed)


def _gauge(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class _StoreCollector(Collector):
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        up = 0
        with contextlib.suppress(*UNAVAILABLE):
            counts = dict.fromkeys(get_args(Status), 0) | self._jobs.count_by_status()
            yield _gauge("kanident_jobs", "Stored jobs.", "status", counts)
            workers = {"cpu": 0} | self._jobs.workers_by_device()
            yield _gauge("kanident_workers", "Worker processes that are warmed up.", "device", workers)
            wait = self._jobs.longest_wait()
            yield GaugeMetricFamily("kanident_queue_wait_seconds", "Age of the oldest queued job.", wait)
            up = 1
        yield GaugeMetricFamily("kanident_store_up", "Whether the store answers.", up)


def exposition(jobs: Jobs) -> bytes:
    return generate_latest(_StoreCollector(jobs)) + generate_latest(REGISTRY)

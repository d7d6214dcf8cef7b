"""What the queue, the store and HTTP cost, with the real pipeline. The distributed mode needs Redis and PostgreSQL.

python -m benchmarks.service [startup overhead scaling status listing batch upload] [--mode embedded|distributed]
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # as in a worker

import argparse
import contextlib
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sqlalchemy import Engine, insert, select

from kanident import pipeline
from kanident.data import read_record
from kanident.data.storage import dump_record
from kanident.schema.options import Options
from kanident_worker.runner import GPU_BATCH_SIZE, stored_form
from kanident_worker.settings import Settings
from kanident_worker.store.claims import Claims
from kanident_worker.store.database import open_store
from kanident_worker.store.jobs import Jobs, Submission, new_job_id
from kanident_worker.store.tables import jobs
from tests.servers import KANIDENT, Server, Worker, eventually, find_program
from tests.service.deployments import WAIT, Postgres, Redis


def step_test(rows: int, seed: int = 0) -> bytes:
    """A first-order plant with dead time and noise, as CSV."""
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 100, rows)
    y = 2 * -np.expm1(-np.maximum(t - 13, 0) / rng.uniform(5, 15)) + rng.normal(0, 0.01, rows)
    return b"t,u,y\n" + b"".join(b"%.6f,%d,%.5f\n" % row for row in zip(t, t >= 10, y, strict=True))


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - start


class Site(contextlib.ExitStack):
    """An empty store, and the servers of one mode."""

    def __init__(self, mode: str) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.settings: dict[str, Any] = {"data_dir": self.folder}
        if mode == "distributed":
            self.settings["database_url"] = self.enter_context(Postgres(find_program("initdb"))).new_database()
            self.settings["broker_url"] = self.enter_context(Redis(self.folder, find_program("redis-server"))).url
        self.engine: Engine = open_store(Settings(**self.settings))
        self.callback(self.engine.dispose)

    def serve(self, workers: int = 1) -> Server:
        for _ in range(workers if "broker_url" in self.settings else 0):
            self.enter_context(Worker(self.folder, **self.settings))
        server: Server = self.enter_context(Server(self.folder, workers=workers, **self.settings))
        eventually(lambda: server.http.get("/readyz").json()["workers"]["cpu"] == workers)
        return server

    def queue(self, count: int, rows: int = 600) -> list[str]:
        records = [dump_record(read_record(step_test(rows, seed), Options())) for seed in range(10)]
        submissions = (Submission(new_job_id(), "", records[k % 10], "{}", 2 * rows) for k in range(count))
        return [Jobs(self.engine).submit(submission, 10**6).id for submission in submissions]


def startup(mode: str) -> Iterator[str]:
    with Site(mode) as site:
        if mode == "embedded":
            yield f"--help: {timed(subprocess.run, [KANIDENT, '--help'], capture_output=True):.2f} s"
            server = Server(site.folder, until="/healthz", **site.settings)
            yield f"to /healthz: {timed(site.enter_context, server):.2f} s"
            server.terminate()
        yield f"to /readyz: {timed(site.serve):.2f} s"


def overhead(mode: str) -> Iterator[str]:
    """Upload to result, less reading and identifying the same file in this process."""
    pipeline.warm_up("cpu")
    with Site(mode) as site:
        http = site.serve().http
        for rows in (200, 10_000):
            served = []
            local = []
            for content in [step_test(rows, seed) for seed in range(60)]:
                served.append(
                    timed(lambda c=content: http.post("/v1/jobs", content=c, headers=WAIT).json()["result"]["fits"])
                )
                local.append(timed(lambda c=content: pipeline.identify(read_record(c, Options()), Options())))
            figures = 1000 * np.median([served, local, np.subtract(served, local)], axis=1)
            yield "{} rows, medians: {:.1f} ms served, {:.1f} ms in process, {:.1f} ms added".format(rows, *figures)


def scaling(mode: str, seconds: float = 10) -> Iterator[str]:
    rates = []
    for workers in (1, 2):
        with Site(mode) as site:
            site.queue(2000)
            api = psutil.Process(site.serve(workers).popen.pid)
            time.sleep(3)  # the API's own start-up work is over
            start = time.time()
            pool = [p for p in psutil.Process().children(recursive=True) if "billiard.spawn" in str(p.cmdline())]
            for process in (api, *pool):
                process.cpu_percent()
            time.sleep(seconds)
            share = api.cpu_percent() / 100
            busy = sum(process.cpu_percent() for process in pool) / 100
            with site.engine.connect() as connection:
                window = select(jobs.c.id).where(jobs.c.finished_at.between(start, start + seconds))
                rates.append(len(connection.scalars(window.where(jobs.c.status == "succeeded")).all()) / seconds)
            assert Jobs(site.engine).count_queued(), "the queue ran dry"
            yield f"{workers} worker(s): {rates[-1]:.1f} jobs/s on {busy:.2f} cores, the API on {share:.2f}"
    yield f"two workers to one: {rates[1] / rates[0]:.2f}"


def status(mode: str) -> Iterator[str]:
    with Site(mode) as site:
        ids = site.queue(2000)
        http = site.serve(workers=2).http
        for job_id in ids[-100:]:
            waiter = site.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port)))
            waiter.sendall(f"GET /v1/jobs/{job_id} HTTP/1.1\r\nHost: localhost\r\nPrefer: wait=300\r\n\r\n".encode())
        times = [timed(lambda i=job_id: http.get(f"/v1/jobs/{i}").raise_for_status()) for job_id in ids[:1000]]
        queued = Jobs(site.engine).count_queued()
        median, p99 = 1000 * np.percentile(times, [50, 99])
        yield f"{median:.1f} ms median, {p99:.1f} ms p99; 2 busy workers, 100 clients waiting, {queued} still queued"


def listing(mode: str, count: int = 100_000) -> Iterator[str]:
    with Site(mode) as site:
        ids = sorted(new_job_id() for _ in range(count))
        row = dict.fromkeys(("samples", "attempts", "crashes", "progress", "created_at", "finished_at"), 1)
        row |= {"owner": "", "status": "succeeded", "alone": False, "batched": False}
        with site.engine.begin() as connection:
            connection.execute(insert(jobs), [row | {"id": job_id} for job_id in ids])
        http = site.serve().http
        paths = {
            "first page": "/v1/jobs",
            "last page": f"/v1/jobs?cursor={ids[50]}",
            "by a status that none has": "/v1/jobs?status=failed",
            "metrics": "/metrics",
        }
        for name, path in paths.items():
            times = [timed(lambda p=path: http.get(p).raise_for_status()) for _ in range(30)]
            yield f"{name}, of {count} jobs: {1000 * np.median(times):.1f} ms"


def batch(mode: str) -> Iterator[str]:
    """The most jobs a second that the store lets one GPU worker take, serialise and write."""
    found = pipeline.identify(read_record(step_test(600), Options()), Options())
    with Site(mode) as site:
        count = len(site.queue(4 * GPU_BATCH_SIZE))
        claims = Claims(site.engine, 60)
        start = time.perf_counter()
        while claim := claims.claim("node", "cuda:0", GPU_BATCH_SIZE, 10**9):
            claims.succeed(claim.token, [stored_form(job.id, found) for job in claim.jobs])
        yield f"{count / (time.perf_counter() - start):.0f} jobs/s in batches of {GPU_BATCH_SIZE}"


def upload(mode: str, rows: int = 2_000_000) -> Iterator[str]:
    content = step_test(rows)
    with Site(mode) as site, ThreadPoolExecutor() as pool:
        http = site.serve().http
        sending = pool.submit(timed, lambda: http.post("/v1/jobs", content=content).raise_for_status())
        times = []
        while not sending.done():
            times.append(timed(http.get, "/v1/jobs"))
            time.sleep(0.005)
        yield f"{rows} rows, {len(content) / 2**20:.0f} MB, accepted in {sending.result():.2f} s"
        yield f"other requests meanwhile: {1000 * np.median(times):.1f} ms median, {1000 * max(times):.0f} ms at worst"


def main() -> None:
    parts = {part.__name__: part for part in (startup, overhead, scaling, status, listing, batch, upload)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--mode", choices=["embedded", "distributed"])
    args = parser.parse_args()
    for mode in [args.mode] if args.mode else ["embedded", "distributed"]:
        if mode == "distributed" and not (find_program("initdb") and find_program("redis-server")):
            print("distributed: skipped, for want of PostgreSQL or Redis")
            continue
        for name in args.parts:
            for line in parts[name](mode):
                print(f"{mode:12}{name:10}{line}", flush=True)


if __name__ == "__main__":
    main()

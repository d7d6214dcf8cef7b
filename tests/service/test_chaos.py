"""Processes die under load. No accepted job is lost, and none finishes twice."""

import contextlib
import itertools
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.servers import Server, eventually
from tests.service.behaviours import LONG, work
from tests.service.deployments import CSV, WAIT, assert_problem, log_lines

BACKLOG = 200


class Load:
    """Keeps the backlog full, through every outage, as a client that retries with an idempotency key does."""

    def __init__(self, service):
        self.service = service
        self.accepted = []
        self.first_seen = {}
        self.stopping = threading.Event()

    def run(self):
        for key in itertools.count():
            while len(self.accepted) - len(self.first_seen) >= BACKLOG + 20 and not self.stopping.is_set():
                self.collect()
            if self.stopping.is_set():
                return
            self.accepted.append(eventually(lambda key=key: self.post(key)))

    def post(self, key):
        with contextlib.suppress(httpx.TransportError):
            response = self.service.post(work(0.04), {"Idempotency-Key": str(key)})
            assert response.status_code in (202, 503), response.text
            return response.json().get("id")

    def collect(self):
        time.sleep(0.05)
        with contextlib.suppress(httpx.TransportError):
            for job_id in [job_id for job_id in self.accepted if job_id not in self.first_seen][:10]:
                if (job := self.service.job(job_id)).get("done"):
                    self.first_seen[job_id] = job

    def succeeded(self):
        """By the service's count, as `first_seen` may be far behind. It has none while its store is down."""
        count = re.search(r'kanident_jobs{status="succeeded"} (\d+)', self.service.http.get("/metrics").text)
        return int(count[1]) if count else 0

    def wait_for_progress(self):
        """Until jobs that were not done before are, and the backlog is full again."""
        goal = eventually(self.succeeded) + 20
        eventually(
            lambda: len(self.accepted) - len(self.first_seen) >= BACKLOG and self.succeeded() >= goal,
            explain=lambda: self.service.worker.log[-4000:],
        )


def restart(process, stop=None):
    (stop or process.kill)()
    time.sleep(0.5)
    process.start()


def kill_pool(service):
    for process in service.worker.pool():
        process.kill()


def test_no_job_is_lost_or_finished_twice(deploy):
    service = deploy(workers=2, lease_seconds=2)
    blows = [lambda: kill_pool(service), lambda: restart(service.api)]
    if service.postgres:
        blows += [lambda: restart(service.worker), lambda: restart(service.redis)]
        blows += [lambda: restart(service.postgres, service.postgres.crash)]
    load = Load(service)
    with ThreadPoolExecutor() as pool:
        feeder = pool.submit(load.run)
        try:
            for blow in blows:
                load.wait_for_progress()
                blow()
            load.wait_for_progress()
            struck = service.running(work(3))  # every other blow may have fallen between two jobs
            kill_pool(service)
        finally:
            load.stopping.set()
            feeder.result()

    jobs = {job_id: service.finished(job_id) for job_id in [*load.accepted, struck]}
    assert {job["status"] for job in jobs.values()} == {"succeeded"}
    assert jobs[struck]["attempts"] == 2
    assert {job_id: jobs[job_id] for job_id in load.first_seen} == load.first_seen  # each run has its own nonce
    finishes = Counter(line["job_id"] for line in log_lines(service.worker) if line["message"] == "Job succeeded")
    assert set(finishes.values()) == {1}
    assert load.succeeded() == len(jobs)


def test_a_job_of_the_real_pipeline_survives_the_death_of_its_process(tmp_path):
    with Server(tmp_path, lease_seconds=2) as server:
        [process] = server.pool()

        def post(headers=None):
            # The rival network makes the job last long enough to be caught running.
            return server.http.post("/v1/jobs?compare=mlp", content=CSV, headers=headers).json()

        path = f"/v1/jobs/{post()['id']}"
        eventually(lambda: server.http.get(path).json()["status"] != "queued")
        process.kill()
        job = server.http.get(path, headers={"Prefer": "wait=110"}).json()
        undisturbed = post(WAIT)

    assert (job["status"], job["attempts"], undisturbed["attempts"]) == ("succeeded", 2, 1)
    found = job["result"]["models"][0]["transfer_function"]
    assert found == undisturbed["result"]["models"][0]["transfer_function"]
    assert [*found["numerator"], *found["denominator"]] == pytest.approx([2, 10, 1], rel=1e-3)  # no noise


def test_killing_an_idle_process_does_not_wedge_the_worker(deploy):
    service = deploy()
    kill_pool(service)
    assert service.finished(service.submit())["attempts"] == 1


def test_readiness_tells_the_truth_and_jobs_wait_out_each_outage(distributed):
    service = distributed

    def ready():
        return service.http.get("/readyz")

    assert ready().json() == {"status": "ok", "workers": {"cpu": 1}}

    frozen = psutil.Process(service.redis.popen.pid)
    frozen.suspend()
    assert_problem(ready(), 503, "not_ready", "broker")
    job_id = service.submit()
    frozen.resume()
    assert service.finished(job_id)["status"] == "succeeded"

    service.postgres.crash()
    try:
        assert_problem(ready(), 503, "not_ready", "store")
        assert_problem(service.post(), 503, "store_unavailable")
        assert "kanident_store_up 0.0" in service.http.get("/metrics").text
        assert service.http.get("/healthz").status_code == 200
    finally:
        service.postgres.start()
    eventually(lambda: ready().is_success)

    service.worker.kill()
    eventually(lambda: not ready().is_success)
    assert_problem(ready(), 503, "not_ready", "worker")


def test_api_processes_share_their_jobs(distributed):
    with Server(distributed.folder, **distributed.settings) as other, ThreadPoolExecutor() as pool:
        assert other.http.get(f"/v1/jobs/{distributed.submit(work(0.2))}", headers=WAIT).json()["status"] == "succeeded"
        running = distributed.running(LONG)
        waiter = pool.submit(other.http.get, f"/v1/jobs/{running}", headers=WAIT)
        time.sleep(0.2)
        distributed.cancel(running)
        assert waiter.result(timeout=30).json()["status"] == "cancelled"

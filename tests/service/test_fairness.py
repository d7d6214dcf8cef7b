"""With default settings, neither slow jobs nor another key hold up a quick job."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.servers import eventually
from tests.service.behaviours import HANG, work
from tests.service.deployments import CSV, WAIT, Deployment, assert_problem


@pytest.fixture
def service(tmp_path, servers):
    with Deployment(tmp_path, *servers, workers="") as deployment:
        deployment.processes = len(eventually(lambda: len(pool := deployment.worker.pool()) > 1 and pool))
        eventually(lambda: deployment.http.get("/readyz").json()["workers"] == {"cpu": deployment.processes})
        yield deployment


def test_quick_jobs_pass_slow_ones_whether_or_not_their_options_say_so(service):
    # One by one: two processes that claim at the same instant may both take a slow job, until one makes way.
    known = [service.running(HANG, optimizer="lbfgs") for _ in range(service.processes - 1)]
    known.append(service.submit(HANG, optimizer="lbfgs"))
    assert service.finished(service.submit())["status"] == "succeeded"
    assert service.job(known[-1])["attempts"] == 0

    processes = service.worker.pool()
    unforeseen = service.running(HANG)  # it reports no progress, so it has to be interrupted
    assert service.finished(service.submit())["status"] == "succeeded"
    assert (service.job(unforeseen)["status"], service.job(unforeseen)["attempts"]) == ("queued", 1)
    assert service.worker.pool() == processes

    undisturbed = service.finished(service.submit(work(1.5)))
    assert (undisturbed["status"], undisturbed["attempts"]) == ("succeeded", 1)
    assert [service.job(job_id)["attempts"] for job_id in known[:-1]] == [1] * (service.processes - 1)


def test_a_job_that_made_way_is_run_later(service):
    blockers = [service.submit(work(5), optimizer="lbfgs") for _ in range(service.processes - 1)]
    eventually(lambda: service.job(blockers[-1])["status"] == "running")
    longer = service.running(work(2.5))
    service.finished(service.submit())
    for job_id in blockers:
        service.cancel(job_id)
    assert (service.finished(longer)["status"], service.job(longer)["attempts"]) == ("succeeded", 2)


def kill_and_await(process):
    """A process passes for alive with its parent until its last thread has gone."""
    with suppress(psutil.NoSuchProcess):
        process.kill()
        eventually(lambda: process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1)


def test_one_keys_stuck_uploads_hold_up_no_other_keys(tmp_path):
    packed = gzip.compress(CSV.encode())
    with Deployment(tmp_path, api_keys="a,b") as service, ThreadPoolExecutor(8) as pool:

        def post(key):
            return service.http.post("/v1/jobs", content=packed, headers=WAIT | {"Authorization": f"Bearer {key}"})

        [warming_up] = eventually(service.api.readers)
        kill_and_await(warming_up)  # so that the only readers are the two that one key may use, and both are idle
        eventually(lambda: list(pool.map(post, "aaaa")) and len(service.api.readers()) == 2)
        frozen = service.api.readers()
        for reader in frozen:
            reader.suspend()
        stuck = [pool.submit(post, "a") for _ in range(6)]
        with pytest.raises(TimeoutError):
            stuck[0].result(timeout=1)
        other = post("b").json()
        assert other["status"] == "succeeded"
        for reader in frozen:
            reader.resume()
        assert {answer.result().status_code for answer in stuck} == {200}
        for path in ("rerun", "preview"):
            refused = service.http.post(f"/v1/jobs/{other['id']}/{path}", headers={"Authorization": "Bearer a"})
            assert_problem(refused, 404, "not_found")

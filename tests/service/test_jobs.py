"""A job's life, in both modes."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from kanident.schema.job import Job, JobPage, JobSummary
from tests.servers import eventually
from tests.service import behaviours
from tests.service.behaviours import LONG, LONG_SECONDS, SUCCEED, work
from tests.service.deployments import WAIT, Deployment, assert_problem, how_it_ran, log_lines

QUEUE_LIMIT = 12


@pytest.fixture(scope="module")
def service(tmp_path_factory, servers):
    with Deployment(tmp_path_factory.mktemp("jobs"), *servers, queue_limit=QUEUE_LIMIT) as deployment:
        yield deployment


def test_a_job_is_accepted_and_then_succeeds(service):
    accepted = service.post(work(0.007))
    assert accepted.status_code == 202
    assert (accepted.json()["status"], accepted.json()["result"]) == ("queued", None)
    job = Job.model_validate_json(service.http.get(accepted.headers["Location"], headers=WAIT).content)
    assert (job.status, job.done, job.stage, job.progress) == ("succeeded", True, None, 1)
    assert (job.device, job.attempts, job.verdict, job.error) == ("cpu", 1, "good", None)
    assert job.result.record.rows_used == 60
    assert job.created_at <= job.started_at <= job.finished_at
    assert abs(datetime.now(UTC) - job.created_at) < timedelta(minutes=1)


@pytest.mark.parametrize("prefer", ["wait=60", "respond-async, WAIT = 60", 'wait="60"', "wait=" + "9" * 400])
def test_a_post_that_waits_gets_the_result(service, prefer):
    response = service.post(headers={"Prefer": prefer})
    assert (response.status_code, response.json()["status"]) == (200, "succeeded")


def test_a_wait_that_runs_out_gives_the_unfinished_job(service):
    response = service.post(LONG, headers={"Prefer": "wait=0.3"})
    assert (response.status_code, response.json()["done"]) == (202, False)
    service.cancel(response.json()["id"])


def test_events_follow_the_stages_and_end_with_the_job(service):
    with service.http.stream("GET", f"/v1/jobs/{service.submit(work(1.5))}/events") as stream:
        assert stream.headers["Content-Type"].startswith("text/event-stream")
        events = [JobSummary.model_validate_json(line[6:]) for line in stream.iter_lines() if line.startswith("data: ")]
    stages = [stage for stage in dict.fromkeys(event.stage for event in events) if stage not in (None, "prepare")]
    assert stages == ["train", "prune", "symbolize"]
    assert [event.progress for event in events] == sorted(event.progress for event in events)
    assert [event.status for event in events if event.done] == ["succeeded"] == [events[-1].status]


@pytest.mark.parametrize(
    ("behaviour", "status", "code"),
    [
        (behaviours.REFUSE, 422, "identification_failed"),
        (behaviours.RAISE, 500, "internal_error"),
        (behaviours.OUT_OF_MEMORY, 500, "out_of_memory"),
    ],
)
def test_a_failed_job_says_why_and_does_not_harm_the_next(service, behaviour, status, code):
    failed = service.submit(behaviour)
    after = service.submit()
    job = service.finished(failed)
    assert (job["status"], job["error"]["status"], job["error"]["code"], job["result"]) == (
        "failed",
        status,
        code,
        None,
    )
    assert "secret" not in json.dumps(job)
    assert service.finished(after)["status"] == "succeeded"


def test_cancelling_stops_queued_and_running_jobs_without_losing_the_process(service):
    process = how_it_ran(service.finished(service.submit()))["pid"]
    running = service.running(LONG)
    queued = service.submit()
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(service.finished, running)
        assert [service.cancel(job)["status"] for job in (queued, running)] == ["cancelled", "cancelled"]
        assert waiter.result()["status"] == "cancelled"
    after = Job(**service.finished(service.submit()))
    assert after.started_at - Job(**service.job(running)).started_at < timedelta(seconds=LONG_SECONDS)
    assert how_it_ran(after.model_dump())["pid"] == process
    assert (service.job(queued)["attempts"], service.job(running)["result"]) == (0, None)


def test_cancelling_a_finished_job_changes_nothing(service):
    job = service.finished(service.submit())
    assert service.cancel(job["id"]) == job


def test_deleting_removes_a_job_whatever_its_state(service):
    jobs = [service.finished(service.submit())["id"], service.running(LONG), service.submit()]
    for job_id in jobs:
        assert service.http.delete(f"/v1/jobs/{job_id}").status_code == 204
    assert service.finished(service.submit())["status"] == "succeeded"
    for job_id in jobs:
        assert_problem(service.http.get(f"/v1/jobs/{job_id}"), 404, "not_found")
        assert_problem(service.http.delete(f"/v1/jobs/{job_id}"), 404, "not_found")


def test_pages_hold_every_job_once_newest_first(service):
    made = [service.finished(service.submit(job))["id"] for job in (SUCCEED, behaviours.REFUSE, *[SUCCEED] * 3)]
    listed = []
    query = {"limit": 2}
    while query.get("cursor", True):
        page = JobPage(**service.http.get("/v1/jobs", params=query).json())
        listed += [job.id for job in page.jobs]
        query["cursor"] = page.next_cursor
    assert listed[:5] == made[::-1]
    assert listed == [job["id"] for job in service.http.get("/v1/jobs?limit=200").json()["jobs"]]
    assert service.http.get("/v1/jobs?status=failed").json()["jobs"][0]["id"] == made[1]


def test_concurrent_duplicates_make_one_job(service):
    headers = {"Idempotency-Key": "kiln-1"} | WAIT
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: service.post(work(0.1), headers).json(), range(8)))
    assert answers == [answers[0]] * 8
    assert (answers[0]["status"], answers[0]["attempts"]) == ("succeeded", 1)
    assert_problem(service.post(work(0.1), headers, seed=1), 422, "idempotency_key_reused")
    assert_problem(service.post(SUCCEED, headers), 422, "idempotency_key_reused")


def test_a_full_queue_refuses_new_jobs_but_not_repeats(service):
    running = service.running(LONG)
    first = service.submit(headers={"Idempotency-Key": "first"})
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: service.post(), range(QUEUE_LIMIT + 5)))
    refused = [answer for answer in answers if answer.status_code != 202]
    assert len(refused) == 6
    assert_problem(refused[0], 429, "queue_full")
    assert int(refused[0].headers["Retry-After"]) > 0
    assert service.submit(headers={"Idempotency-Key": "first"}) == first
    service.cancel(running)
    eventually(lambda: not service.http.get("/v1/jobs?status=queued").json()["jobs"])


def test_logs_and_metrics_tell_of_a_job(service):
    job_id = service.finished(service.submit())["id"]

    def logged(process, message):
        return any((line.get("job_id"), line["message"]) == (job_id, message) for line in log_lines(process))

    eventually(lambda: logged(service.api, "Job accepted") and logged(service.worker, "Job succeeded"))
    succeeded = len(service.http.get("/v1/jobs?status=succeeded&limit=200").json()["jobs"])
    metrics = service.http.get("/metrics").text
    assert f'kanident_jobs{{status="succeeded"}} {succeeded}.0' in metrics
    assert 'kanident_workers{device="cpu"} 1.0' in metrics
    assert 'kanident_request_seconds_count{operation="submit_job",status="202"}' in metrics

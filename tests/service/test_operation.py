"""Time limits, retention, stopping and starting."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers import KANIDENT, environment, eventually
from tests.service import behaviours
from tests.service.behaviours import LONG, SUCCEED, work
from tests.service.deployments import Deployment, how_it_ran, log_lines


def family(process):
    return psutil.Process(process.popen.pid).children(recursive=True)


def assert_all_end(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert processes
    eventually(lambda: not any(map(alive, processes)), 20, lambda: [p.cmdline() for p in processes if alive(p)])


def test_jobs_past_the_time_limit_fail_and_free_the_worker(deploy):
    service = deploy(time_limit_seconds=1)
    ids = [service.submit(behaviour) for behaviour in (SUCCEED, LONG, SUCCEED, behaviours.HANG, SUCCEED)]
    before, slow, between, hung, after = map(service.finished, ids)
    assert [(job["error"]["code"], job["attempts"]) for job in (slow, hung)] == [("time_limit", 1)] * 2
    assert how_it_ran(before)["pid"] == how_it_ran(between)["pid"] != how_it_ran(after)["pid"]


def test_a_process_too_stuck_to_stop_its_job_is_killed(tmp_path):
    with Deployment(tmp_path, time_limit_seconds=0.5) as service:
        service.cancel(service.running(behaviours.HANG_WITH_THE_GIL))
        assert service.finished(service.submit())["status"] == "succeeded"


def test_finished_jobs_are_deleted_after_the_retention_time(deploy):
    service = deploy(retention_seconds=0.5)
    finished = service.submit()
    running = service.running(behaviours.HANG)
    eventually(lambda: service.http.get(f"/v1/jobs/{finished}").status_code == 404)
    assert service.job(running)["status"] == "running"


def test_sigterm_lets_the_running_job_end_starts_no_other_and_leaves_no_process(deploy):
    service = deploy()
    running = service.running(work(2.5))
    queued = service.submit()
    processes = family(service.worker)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(service.finished, running)
        os.killpg(service.worker.popen.pid, signal.SIGTERM)  # as systemd does
        assert (waiter.result()["status"], waiter.result()["attempts"]) == ("succeeded", 1)
    assert service.worker.popen.wait(60) == 0
    assert_all_end(processes)
    assert not [line for line in log_lines(service.worker) if line["level"] not in ("info", "debug")]
    assert queued not in [line.get("job_id") for line in log_lines(service.worker) if "succeeded" in line["message"]]
    service.worker.start()
    assert service.finished(queued)["status"] == "succeeded"
    assert service.job(running) == waiter.result()


def test_a_job_that_outlasts_the_drain_is_given_back_and_even_sigkill_leaves_no_process(deploy):
    service = deploy(drain_seconds=0.5, lease_seconds=600)
    job_id = service.running(behaviours.HANG)
    processes = family(service.worker)
    assert service.worker.terminate() == 0
    assert_all_end(processes)
    service.worker.start()
    eventually(lambda: service.job(job_id)["attempts"] == 2)
    processes = family(service.worker)
    service.worker.kill()
    assert_all_end(processes)


def refusal(folder, *arguments, **settings):
    run = subprocess.run(
        [KANIDENT, *arguments], cwd=folder, env=environment(**settings), capture_output=True, timeout=120
    )
    assert run.returncode == 1
    assert b"Traceback" not in run.stderr
    return run.stderr.decode()


@pytest.mark.parametrize(
    ("arguments", "settings", "says"),
    [
        (["serve", "--host", "0.0.0.0"], {"api_keys": " , "}, "KANIDENT_API_KEYS"),
        (["serve", "--port", "0"], {"queue_limit": "many"}, "KANIDENT_QUEUE_LIMIT"),
        (["serve", "--port", "0"], {"broker_url": "amqp://user:hunter2@localhost"}, "KANIDENT_BROKER_URL"),
        (["serve", "--port", "0", "--data-dir", "/dev/null/jobs"], {}, "--data-dir"),
        (["serve", "--port", "0", "--device", "cuda:99"], {}, "cuda:99"),
        (["worker"], {}, "KANIDENT_BROKER_URL"),
    ],
)
def test_a_bad_setup_is_refused_with_its_cause(tmp_path, arguments, settings, says):
    message = refusal(tmp_path, *arguments, **settings)
    assert says in message
    assert "hunter2" not in message


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(tmp_path, "serve", "--port", str(taken.getsockname()[1]))

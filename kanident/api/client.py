"""The client of a kanident service: its errors, its connection with retries, and its calls."""

import json
import os
import random
import ssl
import time as clock
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from kanident.api.identified import Identified, Outcome, Progress, Spec
from kanident.api.sources import Channels, Data, Runs, Samples, Source, expand
from kanident.data.limits import check_runs, check_upload
from kanident.schema import errors
from kanident.schema.errors import KanidentError, OptionError
from kanident.schema.export import ExportRequest
from kanident.schema.job import Job, JobPage, JobSummary, Problem, Status
from kanident.schema.options import Options
from kanident.schema.result import Verdict

DEFAULT_URL = "http://127.0.0.1:8000"
# One request waits this many seconds for a job: less than proxies allow.
LONG_WAIT = 25.0
# Or this many, where someone watches the progress.
SHORT_WAIT = 0.25
# Enough to hide the network's latency without crowding out other clients.
UPLOADS_AT_ONCE = 4
# A form repeats these fields. Any other list is sent as JSON text.
_REPEATABLE = ("input_column", "output_column", "compare")
# Seconds before the first retry, for a passing fault. Each further pause is twice as long.
FIRST_PAUSE = 0.2
# With pauses of up to this many seconds, eight retries outlast a restart of the service.
LONGEST_PAUSE = 5.0
# An address that has never answered is more likely wrong than restarting.
FIRST_CONTACT_RETRIES = 2
# Besides any wait that was asked for, the service may take this long to read a large upload.
ANSWER_SECONDS = 180.0
# A host that takes longer to accept a connection is taken to be down.
CONNECT_SECONDS = 10.0
# The statuses of a full queue and of a service that is restarting, which are worth a retry.
_PASSING = (429, 502, 503, 504)
_LIBRARY_ERRORS = {
    kind.code: kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, KanidentError)
}


class ServiceError(KanidentError):
    """The service refused or lost a job for a reason other than its record, options or model."""

    def __init__(self, message: str, code: str = "service_error", status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class UnavailableError(ServiceError):
    """The service did not answer, or stayed too busy, through every retry."""


class JobTimeoutError(ServiceError):
    """The job did not end in time. It goes on, and `Client.result(job_id)` waits for it again."""

    job_id: str


def _error_of(problem: Problem) -> KanidentError:
    """The same exception as in process, where there is one."""
    if problem.code in _LIBRARY_ERRORS:
        return _LIBRARY_ERRORS[problem.code](problem.detail)
    return ServiceError(problem.detail, problem.code, problem.status)


class Connection:
    """Every request that the client makes is safe to repeat: submissions carry an Idempotency-Key."""

    def __init__(
        self, url: str, api_key: str | None, retries: int, patience: float, transport: httpx.BaseTransport | None
    ) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise OptionError("The service's address must look like http://127.0.0.1:8000, with http:// or https://.")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise OptionError("The API key must be printable ASCII.")
        self.url = str(address.copy_with(userinfo=b""))
        self._retries = retries
        self._patience = patience
        self._reached = False
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            timeout=httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS),
            transport=transport,
            # Loading the certificates takes longer than a small job. An empty context trusts nobody.
            verify=True if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        if self._http.is_closed:
            raise ServiceError("The client is closed. Fetch plots and reports before closing it.", "closed")
        give_up = clock.monotonic() + self._patience
        failures = 0
        while True:
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.RequestError as error:
                failures += 1
                if failures > (self._retries if self._reached else min(self._retries, FIRST_CONTACT_RETRIES)):
                    message = f"Cannot reach {self.url} ({error or type(error).__name__}). Is `kanident serve` running?"
                    raise UnavailableError(message, "unreachable") from error
                clock.sleep(_pause(failures))
                continue
            self._reached = True
            if response.is_success:
                return response
            problem = self._problem(response)
            if response.status_code not in _PASSING:
                raise _error_of(problem)
            failures += response.status_code != 429  # a full queue is no failure: it empties in its own time
            pause = _pause(failures, response.headers.get("Retry-After", ""))
            if failures > self._retries or clock.monotonic() + pause > give_up:
                raise UnavailableError(problem.detail, problem.code, problem.status)
            clock.sleep(pause)

    def _problem(self, response: httpx.Response) -> Problem:
        try:
            return Problem.model_validate_json(response.content)
        except ValidationError:
            moved = f" It points to {response.headers['Location']}." if response.has_redirect_location else ""
            detail = f"{self.url} answered {response.status_code}, and not as kanident does. Check the address.{moved}"
            return Problem(title=response.reason_phrase, status=response.status_code, code="bad_answer", detail=detail)


@dataclass(frozen=True)
class _AtService:
    connection: Connection
    job_id: str

    def plots(self) -> dict[str, Spec]:
        return dict(self.connection.request("GET", _path(self.job_id, "/plots")).json())

    def file(self, request: ExportRequest) -> bytes:
        settings = request.model_dump(exclude_defaults=True)
        return self.connection.request("GET", _path(self.job_id, "/export"), params=settings).content


class Client:
    """`Client(url).identify("step.csv")`. One client may be shared between threads.

    `api_key` defaults to the variable KANIDENT_API_KEY. `timeout` is how many seconds to wait for a job, or for room
    in the queue. `retries` is how often a request that got no answer is repeated.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 3600,
        retries: int = 8,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        key = (api_key or os.environ.get("KANIDENT_API_KEY", "")).strip()
        self._connection = Connection(url, key, retries, timeout, transport)
        self._timeout = timeout

    def identify(
        self,
        data: Data | Runs | None = None,
        *,
        time: Samples | None = None,
        input: Channels | None = None,
        output: Channels | None = None,
        set_point: Samples | None = None,
        mode: Samples | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Identified:
        """Takes what `kanident.identify` takes, and waits for the result."""
        job = self._submit(
            Source(data, time, input, output, set_point, mode), _form(options), self._wait(progress, self._timeout)
        )
        return self._finish(job, progress)

    def identify_many(self, records: Data | Iterable[Data], **options: Any) -> Iterator[Outcome]:
        """Queues a folder's files, or many records, all at once. Yields an outcome for each, in the order given.

        A service that cannot be reached or refuses the key raises, as no record would fare better.
        """
        form = _form(options)
        pool = ThreadPoolExecutor(UPLOADS_AT_ONCE)
        try:
            for name, submitted in [(each.name, pool.submit(self._submit, each, form)) for each in expand(records)]:
                try:
                    outcome = Outcome(name, self._finish(submitted.result()))
                except KanidentError as error:
                    if isinstance(error, UnavailableError) or error.code == "unauthorized":
                        raise
                    outcome = Outcome(name, error=error)
                yield outcome
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def submit(
        self,
        data: Data | Runs | None = None,
        *,
        time: Samples | None = None,
        input: Channels | None = None,
        output: Channels | None = None,
        set_point: Samples | None = None,
        mode: Samples | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Job:
        """Queues a record and returns at once."""
        return self._submit(Source(data, time, input, output, set_point, mode), _form(options) | {"name": name or ""})

    def rerun(
        self, job_id: str, *, name: str | None = None, progress: Progress | None = None, **options: Any
    ) -> Identified:
        """Runs a job's upload again, and waits for the result. The options replace the job's, and None removes one."""
        body = to_json({"options": options, "name": name}, fallback=_plain)
        headers = {"Idempotency-Key": uuid4().hex, "Content-Type": "application/json"}
        return self._finish(self._ask(Job, "POST", _path(job_id, "/rerun"), content=body, headers=headers), progress)

    def result(self, job_id: str, progress: Progress | None = None) -> Identified:
        """Waits for a job that was submitted earlier."""
        return self._finish(self.job(job_id), progress)

    def job(self, job_id: str) -> Job:
        return self._ask(Job, "GET", _path(job_id))

    def jobs(self, status: Status | None = None, verdict: Verdict | None = None) -> Iterator[JobSummary]:
        """This key's jobs, newest first."""
        wanted = {name: value for name, value in {"status": status, "verdict": verdict}.items() if value}
        page = self._ask(JobPage, "GET", "/v1/jobs", params=wanted)
        yield from page.jobs
        while page.next_cursor:
            page = self._ask(JobPage, "GET", "/v1/jobs", params=wanted | {"cursor": page.next_cursor})
            yield from page.jobs

    def rename(self, job_id: str, name: str | None) -> Job:
        return self._ask(Job, "PATCH", _path(job_id), json={"name": name})

    def cancel(self, job_id: str) -> Job:
        return self._ask(Job, "POST", _path(job_id, "/cancel"))

    def delete(self, job_id: str) -> None:
        self._connection.request("DELETE", _path(job_id))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, source: Source, form: Mapping[str, Any], wait: float = 0.0) -> Job:
        files = source.files()
        check_runs(len(files))
        check_upload(sum(len(content) for _, content in files))
        names = [name or (f"run {k}" if len(files) > 1 else "record") for k, (name, _) in enumerate(files, 1)]
        parts = [
            ("file", (name.encode(errors="replace").decode(), file[1])) for name, file in zip(names, files, strict=True)
        ]
        headers = {"Idempotency-Key": uuid4().hex, "Prefer": f"wait={wait:.3f}"}
        return self._ask(Job, "POST", "/v1/jobs", files=parts, data=form, headers=headers)

    def _finish(self, job: Job, progress: Progress | None = None) -> Identified:
        deadline = clock.monotonic() + self._timeout
        while not job.done:
            if progress:
                progress(job.stage or job.status, job.progress)
            if (left := deadline - clock.monotonic()) <= 0:
                error = JobTimeoutError(f"Job {job.id} is still {job.status} after {self._timeout:g} s.", "timeout")
                error.job_id = job.id
                raise error
            job = self._ask(Job, "GET", _path(job.id), headers={"Prefer": f"wait={self._wait(progress, left):.3f}"})
        if job.result is None:
            raise _error_of(job.error) if job.error else ServiceError(f"Job {job.id} was {job.status}.", job.status)
        return Identified.of(job.result, _AtService(self._connection, job.id))

    @staticmethod
    def _wait(progress: Progress | None, left: float) -> float:
        return min(SHORT_WAIT if progress else LONG_WAIT, left)

    def _ask[Answer: BaseModel](self, kind: type[Answer], method: str, path: str, **arguments: Any) -> Answer:
        try:
            return kind.model_validate_json(self._connection.request(method, path, **arguments).content)
        except ValidationError as error:
            message = f"{self._connection.url} does not answer as this version of kanident does. Check the address."
            raise ServiceError(message, "bad_answer") from error


def _path(job_id: str, rest: str = "") -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}{rest}"


def _form(options: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the options before anything is sent, and writes them as form fields."""
    given = Options.parse(options).model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return {
        name: json.dumps(value) if isinstance(value, list) and name not in _REPEATABLE else value
        for name, value in given.items()
    }


def _plain(value: Any) -> Any:
    """NumPy's numbers, arrays and dates, for JSON."""
    return value.tolist() if hasattr(value, "tolist") and value.dtype.kind != "M" else str(value)


def _pause(failures: int, retry_after: str = "") -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    return min(FIRST_PAUSE * 2.0 ** max(failures - 1, 0), LONGEST_PAUSE) * random.uniform(0.75, 1.25)

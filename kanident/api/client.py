"""The client of a kanident service."""

import json
import os
import time as clock
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError

from kanident.api.client_http import Connection, JobTimeoutError, ServiceError, UnavailableError, error_of
from kanident.api.identified import Identified, Outcome, Progress, Spec
from kanident.api.sources import Channels, Data, Source, expand
from kanident.data.limits import check_upload
from kanident.schema.errors import KanidentError
from kanident.schema.job import Job, JobPage, JobSummary
from kanident.schema.options import Options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

DEFAULT_URL = "http://127.0.0.1:8000"
# One request waits this long for a job: less than proxies allow, or briefly where someone watches the progress.
LONG_WAIT = 25.0
SHORT_WAIT = 0.25
UPLOADS_AT_ONCE = 4
_REPEATABLE = ("input_column", "output_column", "compare")

Answer = TypeVar("Answer", bound=BaseModel)


@dataclass(frozen=True)
class _AtService:
    connection: Connection
    job_id: str

    def plots(self) -> dict[str, Spec]:
        return dict(self.connection.request("GET", _path(self.job_id, "/plots")).json())

    def file(self, format: Literal["pykan", "report"]) -> bytes:
        return self.connection.request("GET", _path(self.job_id, "/export"), params={"format": format}).content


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
        data: "Data | None" = None,
        *,
        time: "ArrayLike | None" = None,
        input: "Channels | None" = None,
        output: "Channels | None" = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Identified:
        """Takes what `kanident.identify` takes, and waits for the result."""
        job = self._submit(Source(data, time, input, output), _form(options), self._wait(progress, self._timeout))
        return self._finish(job, progress)

    def identify_many(self, records: "Data | Iterable[Data]", **options: Any) -> Iterator[Outcome]:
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
        data: "Data | None" = None,
        *,
        time: "ArrayLike | None" = None,
        input: "Channels | None" = None,
        output: "Channels | None" = None,
        **options: Any,
    ) -> Job:
        """Queues a record and returns at once."""
        return self._submit(Source(data, time, input, output), _form(options))

    def result(self, job_id: str, progress: Progress | None = None) -> Identified:
        """Waits for a job that was submitted earlier."""
        return self._finish(self.job(job_id), progress)

    def job(self, job_id: str) -> Job:
        return self._ask(Job, "GET", _path(job_id))

    def jobs(self) -> Iterator[JobSummary]:
        """This key's jobs, newest first."""
        page = self._ask(JobPage, "GET", "/v1/jobs")
        yield from page.jobs
        while page.next_cursor:
            page = self._ask(JobPage, "GET", "/v1/jobs", params={"cursor": page.next_cursor})
            yield from page.jobs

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
        content = source.content()
        check_upload(len(content))
        name = Path(source.name or "record").name.encode(errors="replace").decode()
        headers = {"Idempotency-Key": uuid4().hex, "Prefer": f"wait={wait:.3f}"}
        return self._ask(Job, "POST", "/v1/jobs", files={"file": (name, content)}, data=form, headers=headers)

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
            raise error_of(job.error) if job.error else ServiceError(f"Job {job.id} was {job.status}.", job.status)
        return Identified.of(job.result, _AtService(self._connection, job.id))

    @staticmethod
    def _wait(progress: Progress | None, left: float) -> float:
        return min(SHORT_WAIT if progress else LONG_WAIT, left)

    def _ask(self, kind: type[Answer], method: str, path: str, **arguments: Any) -> Answer:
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

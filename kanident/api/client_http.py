"""The client's requests: retries, and the translation of problems into exceptions."""

import random
import ssl
import time
from typing import Any

import httpx
from pydantic import ValidationError

from kanident.schema import errors
from kanident.schema.errors import KanidentError, OptionError
from kanident.schema.job import Problem

# Pauses double from the first to the longest. Eight of them outlast a restart of the service.
FIRST_PAUSE = 0.2
LONGEST_PAUSE = 5.0
# An address that has never answered is more likely wrong than restarting.
FIRST_CONTACT_RETRIES = 2
# Besides any wait that was asked for, the service may take this long to read a large upload.
ANSWER_SECONDS = 180.0
CONNECT_SECONDS = 10.0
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


def error_of(problem: Problem) -> KanidentError:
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
        give_up = time.monotonic() + self._patience
        failures = 0
        while True:
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.RequestError as error:
                failures += 1
                if failures > (self._retries if self._reached else min(self._retries, FIRST_CONTACT_RETRIES)):
                    message = f"Cannot reach {self.url} ({error or type(error).__name__}). Is `kanident serve` running?"
                    raise UnavailableError(message, "unreachable") from error
                time.sleep(_pause(failures))
                continue
            self._reached = True
            if response.is_success:
                return response
            problem = self._problem(response)
            if response.status_code not in _PASSING:
                raise error_of(problem)
            failures += response.status_code != 429  # a full queue is no failure: it empties in its own time
            pause = _pause(failures, response.headers.get("Retry-After", ""))
            if failures > self._retries or time.monotonic() + pause > give_up:
                raise UnavailableError(problem.detail, problem.code, problem.status)
            time.sleep(pause)

    def _problem(self, response: httpx.Response) -> Problem:
        try:
            return Problem.model_validate_json(response.content)
        except ValidationError:
            moved = f" It points to {response.headers['Location']}." if response.has_redirect_location else ""
            detail = f"{self.url} answered {response.status_code}, and not as kanident does. Check the address.{moved}"
            return Problem(title=response.reason_phrase, status=response.status_code, code="bad_answer", detail=detail)


def _pause(failures: int, retry_after: str = "") -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    return min(FIRST_PAUSE * 2.0 ** max(failures - 1, 0), LONGEST_PAUSE) * random.uniform(0.75, 1.25)

"""A job of the service, as its clients see it."""

from datetime import datetime
from typing import Literal

from kanident.schema.base import Schema
from kanident.schema.result import Result, Verdict

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Problem(Schema):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable name for programs, such as `unusable_record`."""
    detail: str
    """The cause and what to do about it."""


class JobSummary(Schema):
    """A job without its result, as in listings and progress events."""

    id: str
    name: str | None = None
    """The file's name, where it was sent as a form."""
    status: Status
    done: bool
    stage: str | None = None
    """While running: train, prune, symbolize, and so on."""
    progress: float
    """From 0 to 1."""
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    device: str | None = None
    """Where it ran: `cpu` or `cuda:N`."""
    attempts: int = 0
    """How many times a worker has started it."""
    verdict: Verdict | None = None
    """The result's verdict, once it has succeeded."""
    error: Problem | None = None
    """Why it failed."""


class Job(JobSummary):
    """A job, with its result once it has succeeded."""

    result: Result | None = None


class JobPage(Schema):
    """Jobs, newest first."""

    jobs: list[JobSummary]
    next_cursor: str | None = None
    """Pass it as `cursor` for the next page; null on the last."""

"""What the API asks of the store. A caller sees only its own jobs."""

import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Engine, Row, bindparam, delete, func, insert, select, update
from sqlalchemy.exc import IntegrityError

from kanident.schema.errors import KanidentError
from kanident_worker.store.database import take_turn
from kanident_worker.store.tables import UNFINISHED, Now, jobs, records, results, workers

JOB_ID_PATTERN = "^[0-9a-f]{32}$"

JobRow = Row[*tuple[Any, ...]]


class QueueFullError(KanidentError):
    code = "queue_full"


class IdempotencyError(KanidentError):
    code = "idempotency_key_reused"


def new_job_id() -> str:
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


@dataclass(frozen=True)
class Submission:
    id: str
    owner: str
    record: bytes
    options: str
    samples: int
    alone: bool = False
    name: str | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None


# The statements that every job runs are built once: building one takes longer than running it.
_OWN = (jobs.c.id == bindparam("job")) & (jobs.c.owner == bindparam("caller"))
_GET = select(jobs, results.c.result).outerjoin(results).where(_OWN)
_INSERT_JOB = (
    insert(jobs)
    .values(status="queued", progress=0.0, attempts=0, crashes=0, batched=False, created_at=Now())
    .returning(jobs)
)
_INSERT_RECORD = insert(records)
_COUNT_QUEUED = select(func.count()).where(jobs.c.status == "queued")


class Jobs:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def submit(self, submission: Submission, queue_limit: int) -> JobRow:
        """Queues the job, or returns the one that has its idempotency key."""
        try:
            return self._insert(submission, queue_limit)
        except IntegrityError:
            same_key = (jobs.c.idempotency_key == submission.idempotency_key) & (jobs.c.owner == submission.owner)
            with self._engine.connect() as connection:
                earlier = connection.execute(select(jobs).where(same_key)).first()
        if earlier is None:  # deleted just now
            return self._insert(submission, queue_limit)
        if earlier.fingerprint != submission.fingerprint:
            raise IdempotencyError("This Idempotency-Key was used for another record or other options. Use a new key.")
        return earlier

    def _insert(self, submission: Submission, queue_limit: int) -> JobRow:
        job = dict(vars(submission))
        record = {"job_id": submission.id, "record": job.pop("record"), "options": job.pop("options")}
        with self._engine.begin() as connection:
            row = connection.execute(_INSERT_JOB, job).one()
            connection.execute(_INSERT_RECORD, record)
            take_turn(connection)
            if connection.execute(_COUNT_QUEUED).scalar_one() > queue_limit:
                raise QueueFullError(f"The queue holds its limit of {queue_limit} jobs. Send this one again later.")
        return row

    def get(self, owner: str, job_id: str) -> JobRow | None:
        """The job, with its result as JSON."""
        with self._engine.connect() as connection:
            return connection.execute(_GET, {"job": job_id, "caller": owner}).first()

    def attachment(self, job_id: str, name: Literal["traces", "checkpoint"]) -> bytes | None:
        with self._engine.connect() as connection:
            return connection.execute(select(results.c[name]).where(results.c.job_id == job_id)).scalar()

    def page(self, owner: str, limit: int, before: str | None, status: str | None) -> Sequence[JobRow]:
        query = select(jobs).where(jobs.c.owner == owner).order_by(jobs.c.id.desc()).limit(limit)
        if before:
            query = query.where(jobs.c.id < before)
        if status:
            query = query.where(jobs.c.status == status)
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def cancel(self, owner: str, job_id: str) -> bool:
        """Whether there was anything to stop. A worker learns of it when it next renews its lease."""
        stop = update(jobs).where(_OWN, jobs.c.status.in_(UNFINISHED))
        stop = stop.values(status="cancelled", stage=None, claim=None, finished_at=Now())
        with self._engine.begin() as connection:
            return bool(connection.execute(stop, {"job": job_id, "caller": owner}).rowcount)

    def delete(self, owner: str, job_id: str) -> bool:
        with self._engine.begin() as connection:
            return bool(connection.execute(delete(jobs).where(_OWN), {"job": job_id, "caller": owner}).rowcount)

    def unfinished(self, job_ids: Collection[str]) -> set[str]:
        with self._engine.connect() as connection:
            rows = connection.execute(select(jobs.c.id, jobs.c.status).where(jobs.c.id.in_(job_ids)))
            return {row.id for row in rows if row.status in UNFINISHED}

    def count_queued(self) -> int:
        with self._engine.connect() as connection:
            return connection.execute(_COUNT_QUEUED).scalar_one()

    def newest_queued(self, limit: int) -> Sequence[str]:
        query = select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.id.desc()).limit(limit)
        with self._engine.connect() as connection:
            return connection.scalars(query).all()

    def count_by_status(self) -> dict[str, int]:
        with self._engine.connect() as connection:
            return dict(connection.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status)).all())

    def longest_wait(self) -> float:
        """Seconds since the oldest queued job was submitted."""
        query = select(Now() - jobs.c.created_at).where(jobs.c.status == "queued").order_by(jobs.c.id).limit(1)
        with self._engine.connect() as connection:
            return connection.execute(query).scalar() or 0.0

    def workers_by_device(self, node: str | None = None) -> dict[str, int]:
        query = select(workers.c.device, func.count()).where(workers.c.lease_until > Now()).group_by(workers.c.device)
        if node:
            query = query.where(workers.c.node == node)
        with self._engine.connect() as connection:
            return dict(connection.execute(query).all())

"""Takes a record in any of its three forms, and reads it without stalling or endangering the API."""

import contextlib
import hashlib
import math
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, SpooledTemporaryFile
from typing import IO, Annotated, Any, cast

import anyio
from anyio import to_process, to_thread
from fastapi import Depends, Request
from starlette.datastructures import UploadFile

from kanident.data import read_upload
from kanident.data.experiment import Experiment
from kanident.data.limits import MEGABYTE
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import Options
from kanident_service.dependencies import Owner
from kanident_service.openapi import EXAMPLE_CSV

# Text up to this size takes some milliseconds to read, and is read in a thread.
SMALL_BYTES = MEGABYTE
READING_SECONDS = 120  # a file within the limits is read well within this
_MAX_FIELDS = 100  # room for every option, with the columns repeated
_MAX_NAME_LENGTH = 200  # the name is stored, and sent with every listing of jobs
_REPEATABLE = ("input_column", "output_column", "compare")

# Uploads wait their turn, the large ones on disk, so memory does not grow with the number of clients.
_large_readings = anyio.Semaphore(2)
_small_readings = anyio.Semaphore(2)
_UNLIMITED = anyio.CapacityLimiter(math.inf)  # the semaphores above already limit the readers


@dataclass(frozen=True)
class Upload:
    experiment: Experiment
    options: Options
    name: str | None
    fingerprint: str
    """Equal for the same file with the same options."""


def _fields(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """An empty value is a form's way of leaving an option out."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if value == "":
            continue
        if name in _REPEATABLE:
            fields.setdefault(name, []).append(value)
        elif fields.setdefault(name, value) != value:
            raise OptionError(f"Option {name} is given twice, with different values. Give it once.")
    return fields


def _read(source: bytes | Path, fields: Mapping[str, Any], name: str | None) -> Upload:
    content = source.read_bytes() if isinstance(source, Path) else source
    experiment, options = read_upload(content, fields)
    fingerprint = hashlib.sha256(content)
    fingerprint.update(options.model_dump_json(exclude_defaults=True).encode())
    return Upload(experiment, options, name, fingerprint.hexdigest())


async def _read_apart(source: bytes | Path, fields: Mapping[str, Any], name: str | None) -> Upload:
    """In another process: a long file holds the GIL and much memory, and a short one that is packed may be long."""
    try:
        with anyio.fail_after(READING_SECONDS):
            return await to_process.run_sync(_read, source, fields, name, cancellable=True, limiter=_UNLIMITED)
    except (anyio.BrokenWorkerProcess, ProcessLookupError, MemoryError, TimeoutError):
        raise RecordError(
            "The file could not be read within the limits of time and memory, and is probably damaged. "
            "Save it again, as CSV if you can."
        ) from None


async def warm_up_readers() -> None:
    """So that the first upload waits neither for libraries to load nor for a process to start."""
    await to_thread.run_sync(_read, EXAMPLE_CSV.encode(), {}, None)
    with contextlib.suppress(RecordError):  # the process may be stopped with the service
        await _read_apart(EXAMPLE_CSV.encode(), {}, None)


def _is_text(content: bytes) -> bool:
    with contextlib.suppress(UnicodeDecodeError):
        return "\0" not in content.decode()
    return False


@dataclass(frozen=True)
class Body:
    """An upload as it arrived: a file, and options that are still text."""

    file: IO[bytes]
    size: int
    fields: dict[str, Any]
    name: str | None = None
    path: Path | None = None  # of the file, if it has one: another process opens that more quickly than it is sent

    async def read(self, defaults: Mapping[str, Any] | None = None) -> Upload:
        fields = {**(defaults or {}), **self.fields}
        self.file.seek(0)
        if self.size > SMALL_BYTES:
            async with _large_readings:
                if self.path:
                    return await _read_apart(self.path, fields, self.name)
                return await _read_apart(await to_thread.run_sync(self.file.read), fields, self.name)
        content = self.file.read()
        if _is_text(content):
            return await to_thread.run_sync(_read, content, fields, self.name)
        async with _small_readings:
            return await _read_apart(content, fields, self.name)


async def _receive(request: Request, _: Owner) -> AsyncIterator[Body]:
    query = request.query_params.multi_items()
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=1, max_fields=_MAX_FIELDS) as form:
            part = form.get("file")
            if not isinstance(part, UploadFile):
                raise RecordError("The form has no file in the field `file`. With curl, give -F file=@step.csv.")
            texts = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
            name = "".join(filter(str.isprintable, part.filename or ""))[:_MAX_NAME_LENGTH]
            yield Body(part.file, part.size or 0, _fields(query + texts), name or None)
    else:
        large = int(request.headers.get("content-length", 0)) > SMALL_BYTES
        with NamedTemporaryFile() if large else SpooledTemporaryFile(SMALL_BYTES) as file:
            spool = UploadFile(cast(Any, file))  # writes in a thread once it is on disk
            async for chunk in request.stream():
                await spool.write(chunk)
            yield Body(file, file.tell(), _fields(query), path=Path(file.name) if large else None)


Received = Annotated[Body, Depends(_receive)]


async def _uploaded(body: Received) -> Upload:
    return await body.read()


Uploaded = Annotated[Upload, Depends(_uploaded)]

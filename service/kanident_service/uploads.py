"""Takes a record in any of its three forms, and reads it without stalling or endangering the API."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, SpooledTemporaryFile
from typing import IO, Annotated, Any, cast

from anyio import to_thread
from fastapi import Depends, Request
from starlette.datastructures import UploadFile

from kanident.data.limits import MAX_RUNS, MEGABYTE
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.job import MAX_NAME_LENGTH
from kanident_service import reading
from kanident_service.dependencies import Owner
from kanident_service.offload import in_reader
from kanident_service.openapi import EXAMPLE_CSV
from kanident_service.reading import Source, Upload
from kanident_service.shares import Shares

# Text up to this size takes some milliseconds to read, and is read in a thread.
SMALL_BYTES = MEGABYTE
_MAX_FIELDS = 100  # room for every option, with the columns repeated
_REPEATABLE = ("input_column", "output_column", "compare")

# Uploads wait their turn, the large ones on disk, so memory does not grow with the number of clients.
_LARGE = Shares(total=3, each=2)
_PACKED = Shares(total=3, each=2)
_SMALL_TEXT = Shares(total=8, each=4)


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


async def warm_up_readers() -> None:
    """So that the first upload waits neither for libraries to load nor for a process to start."""
    example = [("", EXAMPLE_CSV.encode())]
    await to_thread.run_sync(reading.read, example, {})
    with contextlib.suppress(RecordError):  # the process may be stopped with the service
        await in_reader(reading.read, example, {})


def shown(name: str | None) -> str:
    return "".join(filter(str.isprintable, name or ""))[:MAX_NAME_LENGTH]


def _is_text(content: bytes) -> bool:
    with contextlib.suppress(UnicodeDecodeError):
        return "\0" not in content.decode()
    return False


@dataclass(frozen=True)
class Body:
    """An upload as it arrived: files, and options that are still text."""

    owner: str
    files: Sequence[tuple[str, IO[bytes]]]  # one for each run, with its name
    size: int
    fields: dict[str, Any]
    name: str = ""  # for the job
    path: Path | None = None  # of a single file, if it has one: another process opens that more quickly than it is sent

    async def read(self, defaults: Mapping[str, Any] | None = None) -> Upload:
        return await self.work_on(reading.read, {**(defaults or {}), **self.fields})

    async def work_on[Answer](self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        """Calls `work` with the files as sources, and then the arguments, wherever that is safe. A long file holds the
        GIL and much memory, and a short one that is packed may be long."""
        if self.size > SMALL_BYTES:
            async with _LARGE.of(self.owner):
                sources: Sequence[Source] = [("", self.path)] if self.path else await self.load()
                return await in_reader(work, sources, *arguments)
        contents = self.contents()
        if all(_is_text(content) for _, content in contents):
            async with _SMALL_TEXT.of(self.owner):
                return await to_thread.run_sync(work, contents, *arguments)
        async with _PACKED.of(self.owner):
            return await in_reader(work, contents, *arguments)

    async def load(self) -> list[tuple[str, bytes]]:
        return await to_thread.run_sync(self.contents) if self.size > SMALL_BYTES else self.contents()

    def contents(self) -> list[tuple[str, bytes]]:
        for _, file in self.files:
            file.seek(0)
        return [(name, file.read()) for name, file in self.files]


async def _receive(request: Request, owner: Owner) -> AsyncIterator[Body]:
    query = request.query_params.multi_items()
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        # With one file to spare, the usual excess is refused with the limit's own message.
        async with request.form(max_files=MAX_RUNS + 1, max_fields=_MAX_FIELDS) as form:
            parts = [(key, part) for key, part in form.multi_items() if isinstance(part, UploadFile)]
            if not parts or any(key != "file" for key, _ in parts):
                raise RecordError("Each file of a form belongs in a field `file`. With curl, give -F file=@step.csv.")
            texts = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
            files = [(shown(part.filename), cast(IO[bytes], part.file)) for _, part in parts]
            fields = _fields(query + texts)
            yield Body(owner, files, sum(part.size or 0 for _, part in parts), fields, shown(fields.pop("name", "")))
    else:
        large = int(request.headers.get("content-length", 0)) > SMALL_BYTES
        with NamedTemporaryFile() if large else SpooledTemporaryFile(SMALL_BYTES) as file:
            spool = UploadFile(cast(Any, file))  # writes in a thread once it is on disk
            pending = bytearray()
            async for chunk in request.stream():
                pending += chunk
                if len(pending) > SMALL_BYTES:  # a thread for each chunk would take longer than the writing
                    await spool.write(bytes(pending))
                    pending.clear()
            await spool.write(bytes(pending))
            file.flush()
            fields = _fields(query)
            name = shown(fields.pop("name", ""))
            yield Body(owner, [("", file)], file.tell(), fields, name, Path(file.name) if large else None)


Received = Annotated[Body, Depends(_receive)]


async def _uploaded(body: Received) -> Upload:
    return await body.read()


Uploaded = Annotated[Upload, Depends(_uploaded)]

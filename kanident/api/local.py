"""Identification in this process. Torch is imported only once a record has been read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kanident.api.identified import Identified, Outcome, Progress, Spec
from kanident.api.sources import Channels, Data, Runs, Samples, Source, expand
from kanident.data.experiment import Experiment
from kanident.schema.errors import IdentificationError, KanidentError
from kanident.schema.export import ExportRequest
from kanident.schema.options import Options
from kanident.schema.traces import Identification

# A batch fills a GPU at about this many records.
BATCH_RECORDS = 256
# This many rows take some hundreds of megabytes.
BATCH_ROWS = 4_000_000

Reading = tuple[Experiment, Options] | KanidentError


@dataclass(frozen=True)
class _InMemory:
    identification: Identification
    name: str | None
    job_id = None

    def plots(self) -> dict[str, Spec]:
        from kanident.present.plots import job_plots

        return job_plots(self.identification.result, self.identification.traces)

    def file(self, request: ExportRequest) -> bytes:
        if request.format == "pykan":
            return self.identification.checkpoint()
        from kanident.present.report import report_html

        name = self.name and Path(self.name).name
        return report_html(self.identification.result, self.identification.traces, name, request).encode()


def identify(
    data: Data | Runs | None = None,
    *,
    time: Samples | None = None,
    input: Channels | None = None,
    output: Channels | None = None,
    set_point: Samples | None = None,
    mode: Samples | None = None,
    progress: Progress | None = None,
    device: str = "auto",
    **options: Any,
) -> Identified:
    """Identifies a path, a file's bytes or a DataFrame; or arrays, as `time`, `input` and `output`.

    A list holds several runs of one plant, for one model. For several channels, `input` and `output` map names to
    arrays. A loop may add its `set_point` and `mode`. `progress` is called with the stage and the share that is done.
    The options are the fields of `Options`.
    """
    source = Source(data, time, input, output, set_point, mode)
    record, parsed = source.read(options)
    from kanident import pipeline
    from kanident.estimation.device import resolve_device

    device = resolve_device(device, parsed.weights)
    return _wrapped(pipeline.identify(record, parsed, device=device, progress=progress), source.name)


def identify_many(records: Data | Iterable[Data], *, device: str = "auto", **options: Any) -> Iterator[Outcome]:
    """Identifies a folder's files, or many records, in batches. Yields an outcome for each, in the order given."""
    Options.parse(options)
    batch: list[tuple[str | None, Reading]] = []
    rows = 0
    for source in expand(records):
        try:
            record, parsed = source.read(options)
            batch.append((source.name, (record, parsed)))
            rows += len(record.time)
        except KanidentError as error:
            batch.append((source.name, error))
        if len(batch) == BATCH_RECORDS or rows >= BATCH_ROWS:
            yield from _train(batch, device)
            batch = []
            rows = 0
    yield from _train(batch, device)


def _train(batch: list[tuple[str | None, Reading]], device: str) -> Iterator[Outcome]:
    readable = [reading for _, reading in batch if isinstance(reading, tuple)]
    ends = _in_order(readable, device)
    for name, reading in batch:
        end = next(ends) if isinstance(reading, tuple) else reading
        if isinstance(end, Identification):
            yield Outcome(name, _wrapped(end, name))
        elif isinstance(end, KanidentError):
            yield Outcome(name, error=end)
        else:
            error = IdentificationError(f"The record met a fault in kanident: {end!r}")
            error.__cause__ = end
            yield Outcome(name, error=error)


def _in_order(readings: list[tuple[Experiment, Options]], device: str) -> Iterator[Identification | Exception]:
    from kanident import pipeline
    from kanident.estimation.device import resolve_device

    device = resolve_device(device, min((options.weights for _, options in readings), default=0))
    ends = pipeline.identify_many([pipeline.Assignment(*reading) for reading in readings], device=device)
    early: dict[int, Identification | Exception] = {}
    for position in range(len(readings)):
        while position not in early:
            early.update([next(ends)])
        yield early.pop(position)


def _wrapped(identification: Identification, name: str | None) -> Identified:
    return Identified.of(identification.result, _InMemory(identification, name))

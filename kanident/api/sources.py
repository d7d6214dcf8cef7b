"""The forms in which a program holds a record: a path, bytes, a data frame or arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kanident.data.limits import check_upload
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import Options

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from kanident.data.experiment import Experiment
    from kanident.data.table import Table


type Data = str | os.PathLike[str] | bytes | pd.DataFrame
type Samples = ArrayLike
type Channels = Samples | Mapping[str, Samples]
# Of one plant. A mapping holds a run's arrays under the names that `identify` gives them, and its own `options`.
type Runs = Sequence[Data | Mapping[str, Any]]


@dataclass(frozen=True)
class Source:
    """A record that has not been read yet: `data`, or else the arrays."""

    data: Data | Runs | None = None
    time: Samples | None = None
    input: Channels | None = None
    output: Channels | None = None
    set_point: Samples | None = None
    mode: Samples | None = None

    def __post_init__(self) -> None:
        if self.data is None and self.output is None:
            raise OptionError("Give a path, bytes or a DataFrame, or arrays as time=, input= and output=.")
        if self.data is not None and self._arrays:
            given = ", ".join(self._arrays)
            raise OptionError(
                f"The keywords {given} are for arrays. To choose the columns of a file or DataFrame, "
                f"give {', '.join(f'{role}_column' for role in self._arrays)}."
            )

    @property
    def name(self) -> str | None:
        return os.fspath(self.data) if isinstance(self.data, str | os.PathLike) else None

    @property
    def _arrays(self) -> dict[str, Any]:
        return {role: given for role, given in vars(self).items() if role != "data" and given is not None}

    def read(self, fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
        from kanident.data import read_upload, record_from_arrays

        if self.output is None:
            return read_upload(
                [(name, _table(run) if _is_frame(run) else _content(run)) for name, run in self._runs()], fields
            )
        options = Options.parse(fields)
        record = record_from_arrays(
            self.time, self.output, self.input, options, set_point=self.set_point, mode=self.mode
        )
        return record, options

    def files(self) -> list[tuple[str, bytes]]:
        """The record as an upload: a name, which may be empty, and the content of each run."""
        return [(name, _content(run)) for name, run in self._runs()]

    def _runs(self) -> list[tuple[str, Any]]:
        if not isinstance(self.data, list | tuple):
            return [(Path(self.name or "").name, self._arrays or self.data)]
        runs = [
            source
            for run in self.data
            for source in (expand(run) if isinstance(run, str | os.PathLike) else [Source(run)])
        ]
        if not runs:
            raise OptionError("The list of runs is empty. Give a path, bytes, a DataFrame or a mapping for each.")
        return [(Path(run.name or "").name, run.data) for run in runs]


def expand(records: Data | Iterable[Data]) -> Iterator[Source]:
    """Each record in turn. A folder stands for the files directly in it, by name, except hidden ones."""
    single = isinstance(records, str | os.PathLike | bytes) or _is_frame(records)
    listed: Any = [records] if single else records
    for source in map(Source, listed):
        if source.name is None or not (folder := Path(source.name).expanduser()).is_dir():
            yield source
            continue
        # Excel leaves ~$ lock files beside the workbooks that are open.
        files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~$")))
        yield from map(Source, files or [folder])


def _content(data: Any) -> bytes:
    if isinstance(data, str | os.PathLike):
        return _file(Path(data).expanduser())
    if isinstance(data, bytes):
        return data
    if isinstance(data, Mapping) and "output" in data:
        return _json_form(data)
    if _is_frame(data):
        from kanident.data.readers.frames import frame_as_parquet

        return frame_as_parquet(data)
    raise OptionError(
        f"A record cannot be a {type(data).__name__}. Give a path, bytes or a pandas DataFrame, "
        "or arrays as time=, input= and output=."
    )


def _table(frame: Any) -> Table:
    from kanident.data.readers.frames import read_frame

    return read_frame(frame)


def _file(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise RecordError(
                f"{path} is a folder. For a model of each file, use identify_many. For one model, put it in a list."
            )
        check_upload(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise RecordError(f"Cannot open {str(path)[:200]}: {error.strerror}.") from None


def _is_frame(data: Any) -> bool:
    return hasattr(data, "reset_index")


def _json_form(parts: Mapping[str, Any]) -> bytes:
    import orjson

    from kanident.data.given import as_json

    def channels(given: Any, role: str) -> Any:
        if role == "options":
            return Options.parse(given).model_dump(mode="json", exclude_unset=True)
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            return {str(name): as_json(given[name], f"{role} {name!r}") for name in given}
        return as_json(given, role)

    form = {str(role): channels(given, role) for role, given in parts.items() if given is not None}
    return orjson.dumps(form, option=orjson.OPT_SERIALIZE_NUMPY)

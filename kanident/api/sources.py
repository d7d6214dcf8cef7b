"""The forms in which a program holds a record: a path, bytes, a data frame or arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from kanident.data.limits import check_upload
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import Options

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from kanident.data.experiment import Experiment


Data: TypeAlias = "str | os.PathLike[str] | bytes | pd.DataFrame"
Channels: TypeAlias = "ArrayLike | Mapping[str, ArrayLike]"


@dataclass(frozen=True)
class Source:
    """A record that has not been read yet: `data`, or else the arrays."""

    data: "Data | None" = None
    time: "ArrayLike | None" = None
    input: "Channels | None" = None
    output: "Channels | None" = None

    def __post_init__(self) -> None:
        arrays = any(part is not None for part in (self.time, self.input, self.output))
        if self.data is None and self.output is None:
            raise OptionError("Give a path, bytes or a DataFrame, or arrays as time=, input= and output=.")
        if self.data is not None and arrays:
            raise OptionError(
                "time, input and output are for arrays. To choose the columns of a file or DataFrame, "
                "give time_column, input_column and output_column."
            )

    @property
    def name(self) -> str | None:
        return os.fspath(self.data) if isinstance(self.data, str | os.PathLike) else None

    def read(self, fields: Mapping[str, Any]) -> "tuple[Experiment, Options]":
        from kanident.data import read_upload, record_from_arrays

        if self.output is None:
            return read_upload(self.content(), fields)
        options = Options.parse(fields)
        return record_from_arrays(self.time, self.output, self.input, options), options

    def content(self) -> bytes:
        """The record as an upload."""
        if self.output is not None:
            return _json_form({"time": self.time, "input": self.input, "output": self.output})
        if self.name is not None:
            return _file(Path(self.name).expanduser())
        if isinstance(self.data, bytes):
            return self.data
        if _is_frame(self.data):
            return _csv(self.data)
        raise OptionError(
            f"A record cannot be a {type(self.data).__name__}. Give a path, bytes or a pandas DataFrame, "
            "or arrays as time=, input= and output=."
        )


def expand(records: "Data | Iterable[Data]") -> Iterator[Source]:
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


def _file(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise RecordError(f"{path} is a folder. Give a file, or give identify_many a folder that holds files.")
        check_upload(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise RecordError(f"Cannot open {str(path)[:200]}: {error.strerror}.") from None


def _is_frame(data: Any) -> bool:
    return hasattr(data, "reset_index")


def _csv(frame: Any) -> bytes:
    """In full precision. The index counts as a column, unless it only numbers the rows."""
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    columns = list(pd.DataFrame(frame).items())
    named = any(isinstance(name, str | tuple) for name, _ in columns)
    index = frame.index
    if (index.name is not None or index.dtype.kind not in "iu") and index.name not in dict(columns):
        columns.insert(0, (index.name or "time", index.to_series()))
    names = []
    cells = []
    for name, column in columns:
        kind = column.dtype.kind
        names.append(f"{name} (s)" if kind == "m" else str(name))
        plain = column.dt.total_seconds() if kind == "m" else column.astype(float) if kind == "b" else column
        cells.append(pa.array(plain if kind in "biufmM" else plain.astype("string"), from_pandas=True))
    text = pa.BufferOutputStream()
    csv.write_csv(pa.table(cells, names=names), text, csv.WriteOptions(include_header=named))
    return bytes(text.getvalue())


def _json_form(parts: Mapping[str, Any]) -> bytes:
    import orjson

    from kanident.data.given import array_values

    def channels(given: Any, role: str) -> Any:
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            return {str(name): array_values(given[name], f"{role} {name!r}") for name in given}
        return array_values(given, role)

    form = {role: channels(given, role) for role, given in parts.items() if given is not None}
    return orjson.dumps(form, option=orjson.OPT_SERIALIZE_NUMPY)

"""MATLAB .mat files of versions 4 to 7.3. Run in isolation, since the parsers are native code."""

import struct
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from matio import load_from_mat

from kanident.data.limits import MEGABYTE, check_unpacked
from kanident.data.readers.tree import MAX_DEPTH, find_tables
from kanident.data.table import Table
from kanident.schema.errors import RecordError

HEADER_BYTES = 128  # fixed by the format; the last two give the byte order
COMPRESSED = 15  # the type of a version 7 element that holds a zlib stream


def read_matlab(content: bytes) -> list[Table]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "upload.mat"
        path.write_bytes(content)
        if h5py.is_hdf5(path):
            _check_hdf5(path)
        elif content.startswith(b"MATLAB"):
            _check_elements(content)
        variables = load_from_mat(path)
    return find_tables({name: _plain(value) for name, value in variables.items() if name[:2] != "__"}, "mat")


def _check_elements(content: bytes) -> None:
    order = "<" if content[HEADER_BYTES - 2 : HEADER_BYTES] == b"IM" else ">"
    position = HEADER_BYTES
    size = 0
    while position + 8 <= len(content):
        kind, length = struct.unpack_from(f"{order}II", content, position)
        stream = zlib.decompressobj()
        packed = content[position + 8 : position + 8 + length]
        while kind == COMPRESSED and (piece := stream.decompress(packed, 4 * MEGABYTE)):
            check_unpacked(size := size + len(piece))
            packed = stream.unconsumed_tail
        position += 8 + length


def _check_hdf5(path: Path) -> None:
    """HDF5 can point at other files on this machine, which MATLAB never does."""
    with h5py.File(path) as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda name, link: links.append((name, link)))
        own = all(isinstance(link, h5py.HardLink) for _, link in links)
        arrays = [item for name, _ in links if own and isinstance(item := file[name], h5py.Dataset)]
        if not own or any(array.external or array.is_virtual for array in arrays):
            raise RecordError("The .mat file refers to data in other files. Save it again from MATLAB.")
        check_unpacked(sum(array.nbytes for array in arrays))


def _plain(value: Any, depth: int = 0) -> Any:
    """Structs, cells, tables and objects as dictionaries and lists, with arrays at their leaves."""
    if depth > MAX_DEPTH:
        return None
    if isinstance(value, pd.DataFrame):
        frame = value if isinstance(value.index, pd.RangeIndex) else value.reset_index()
        return {str(name): column.to_numpy() for name, column in frame.items()}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biufMm":
            return np.asarray(value)
        if value.dtype.kind == "c":
            return None
        items = [_plain(item, depth + 1) for item in np.asarray(value).ravel()]
        items = [item.item() if isinstance(item, np.ndarray) and item.size == 1 else item for item in items]
        if value.ndim == 2 and min(value.shape) > 1:
            return [items[k : k + value.shape[1]] for k in range(0, len(items), value.shape[1])]
        return items[0] if len(items) == 1 else items
    if isinstance(value, np.void) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    value = getattr(value, "properties", value)  # of an object, such as a timeseries
    if isinstance(value, Mapping):
        return _with_time({str(name).rstrip("_"): _plain(item, depth + 1) for name, item in value.items()})
    return value if isinstance(value, str) else None


def _with_time(fields: dict[str, Any]) -> dict[str, Any]:
    """A timeseries with even steps stores only their start and size."""
    info = fields.get("TimeInfo")
    data = fields.get("Data")
    if not isinstance(info, dict) or not isinstance(data, np.ndarray):
        return fields
    time = next((t for t in (fields.get("Time"), info.get("Time")) if isinstance(t, np.ndarray) and t.size), None)
    if time is None:
        start, step = (np.ravel(info.get(name, 0.0))[:1].sum() for name in ("Start", "Increment"))
        time = start + step * np.arange(max(data.shape))
    name = fields.get("Name")
    units = info.get("Units")
    return {
        f"Time ({units})" if isinstance(units, str) else "Time": time,
        name if isinstance(name, str) and name not in ("", "unnamed") else "Data": data,
    }

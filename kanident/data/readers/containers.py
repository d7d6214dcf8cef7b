"""Tells a file's format from its bytes, and unpacks what is compressed."""

import gzip
import io
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import orjson

from kanident.data.headers import tidy
from kanident.data.limits import MAX_JSON_VALUES, MAX_UNPACKED_BYTES, MEGABYTE, check_cells, check_runs, check_unpacked
from kanident.schema.errors import RecordError

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
OLE = b"\xd0\xcf\x11\xe0"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
READERS = {
    ZIP: ("workbook:read_workbook", "workbook"),
    OLE: ("workbook:read_workbook", "workbook"),
    b"PAR1\x15": ("frames:read_parquet", "Parquet file"),
    b"\x93NUMPY": ("arrays:read_numpy", "NumPy file"),
    b"\x89HDF\r\n": ("arrays:read_hdf5", "HDF5 file"),
    b"TDSm": ("arrays:read_tdms", "TDMS file"),
}
# By the patterns that they begin with.
UNREAD_FORMATS = {
    rb"MDF {5}|UnFinMF ": ("an ASAM MDF measurement", "Export its signals as CSV or .mat, for example with asammdf."),
    rb"ULog\x01\x12\x35": ("a PX4 ULog", "Export the topics as CSV with ulog2csv, and join them in one table."),
    rb"\xa3\x95\x80\x80": ("an ArduPilot log", "Export the messages as CSV with mavlogdump.py."),
    rb"H Product:Blackbox": ("a Betaflight blackbox log", "Export it as CSV with blackbox_decode."),
    rb"WPILOG\x00": ("a WPILib data log", "Export it as CSV with the DataLogTool."),
    rb"#ROSBAG V|\x89MCAP": ("a ROS bag", "Export the topics as CSV, for example with PlotJuggler."),
    rb"SQLite format 3\x00": ("an SQLite database", "Export the table as CSV."),
    rb"ARROW1\x00": ("an Arrow or Feather file", "Save it as Parquet or CSV."),
    rb"\x80[\x02-\x05][\x95c(\]}]": ("a Python pickle", "Save the data as npz, Parquet or CSV."),
    rb"RIFF....WAVE": ("a WAV recording", "Export the samples as CSV or npy, and give sample_time."),
    rb"%PDF-|\x89PNG|\xff\xd8\xff": ("a PDF or an image", "Send the samples themselves, as CSV."),
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar": (
        "a 7z, RAR, xz, bzip2, zstd or tar archive",
        "Unpack it, or use zip or gzip.",
    ),
}
MAX_ARCHIVE_MEMBERS = 10_000  # listing an archive makes a Python object of each member
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
# What a desktop leaves in a folder.
_CLUTTER = re.compile(r"(?i)(?:^|/)(?:__MACOSX/|\.[^/.]|~\$|thumbs\.db$|desktop\.ini$)")
# An object, or an array of objects or arrays, or a flat array. A log line such as `[12:00:01] 1,2` is none of them.
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{]|\[[^\]]*\]\s*\Z)')
_NEXT_DOCUMENT = re.compile(r"[^\s,]")


File = tuple[str, bytes]  # a name, which may be empty, and the content


def unpack(name: str, content: bytes, within_archive: bool = False) -> Iterator[File]:
    """The file inside a gzip file, or the files inside a zip archive. Anything else is given as it is."""
    try:
        if content.startswith(GZIP):
            content = _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(content)))
        if not content.startswith(ZIP) or _is_document(archive := _opened(content)):
            yield name, content
        elif within_archive:
            raise RecordError("The zip archive holds another. Put the files themselves in one archive.")
        else:
            for member in _records_in(archive):
                yield from unpack(tidy(member.filename), _read_bounded(archive.open(member)), within_archive=True)
    except (OSError, EOFError, ValueError, RuntimeError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        raise RecordError(
            "The compressed file or workbook is damaged or cut short. Save it and send it again."
        ) from error


def unpacked_size(content: bytes) -> int:
    """Of a file that `unpack` gave."""
    return sum(member.file_size for member in _opened(content).infolist()) if content.startswith(ZIP) else len(content)


def binary_reader(content: bytes) -> tuple[str, str] | None:
    """The module and function that read the format, and its name. None for text."""
    if _is_matlab(content):
        return "matlab:read_matlab", ".mat file"
    if content.startswith(ZIP) and _is_npz(_opened(content)):
        return "arrays:read_numpy", "NumPy file"
    for signature, (name, advice) in UNREAD_FORMATS.items():
        if re.match(signature, content, re.DOTALL):
            raise RecordError(f"The file is {name}, a format that kanident does not read. {advice}")
    return next((reader for signature, reader in READERS.items() if content.startswith(signature)), None)


def _is_matlab(content: bytes) -> bool:
    if content.startswith(b"MATLAB") and content[126:128] in (b"IM", b"MI"):
        return True
    # Version 4 has no signature: a type code, the shape, a flag for complex values, and a name that ends in NUL.
    kind, _, _, imaginary, length = struct.unpack_from("<5I", content.ljust(20) if len(content) < 20 else content)
    return kind < 60 and imaginary < 2 and 1 < length <= 64 and content[19 + length : 20 + length] == b"\0"


def is_json(content: bytes) -> bool:
    return _JSON_START.match(content) is not None


def parse_json(content: bytes) -> Any:
    """JSON, also as Python writes it with NaN, or one document after another."""
    if len(content) > MAX_JSON_VALUES:
        check_cells(content.count(b","), MAX_JSON_VALUES)
    content = content.removeprefix(BYTE_ORDER_MARK)
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(content)
    try:
        documents = list(_documents(content.decode(errors="replace")))
        # Encoding again turns NaN into null, and refuses text that is not Unicode.
        return orjson.loads(orjson.dumps(documents if len(documents) > 1 else documents[0]))
    except json.JSONDecodeError as error:
        fault = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except ValueError, TypeError, RecursionError:
        fault = "it holds a number or text that JSON cannot, or is nested too deeply"
    raise RecordError(f"The JSON is damaged: {fault}. Save it and send it again.")


def _documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    position = 0
    while start := _NEXT_DOCUMENT.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document


def _opened(content: bytes) -> zipfile.ZipFile:
    if content.count(b"PK\x01\x02") > MAX_ARCHIVE_MEMBERS:
        raise RecordError("The zip archive holds too many files. Send only the records.")
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_unpacked(sum(member.file_size for member in archive.infolist()))
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in archive.infolist()):
        # zipfile cannot bound what the others unpack to.
        raise RecordError("The zip archive uses an unusual compression. Send the file itself, or use gzip.")
    return archive


def _is_document(archive: zipfile.ZipFile) -> bool:
    """A workbook is an archive too, and so is NumPy's npz."""
    return bool(WORKBOOK_MEMBERS & set(archive.namelist())) or _is_npz(archive)


def _is_npz(archive: zipfile.ZipFile) -> bool:
    return {name[-4:] for name in archive.namelist()} == {".npy"}


def _records_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    files = [member for member in archive.infolist() if not member.is_dir() and not _CLUTTER.search(member.filename)]
    if not files:
        raise RecordError("The zip archive is empty. Put the records in it.")
    check_runs(len(files))
    return files


def _read_bounded(file: IO[bytes] | gzip.GzipFile) -> bytes:
    unpacked = io.BytesIO()
    while unpacked.tell() <= MAX_UNPACKED_BYTES and (piece := file.read(4 * MEGABYTE)):
        unpacked.write(piece)
    check_unpacked(unpacked.tell())
    return unpacked.getvalue()

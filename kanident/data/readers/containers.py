"""Tells a file's format from its bytes, and unpacks what is compressed."""

import gzip
import io
import json
import re
import struct
import zipfile
import zlib
from typing import IO, Any

import orjson

from kanident.data.limits import MAX_JSON_VALUES, MAX_UNPACKED_BYTES, MEGABYTE, check_cells, check_unpacked
from kanident.schema.errors import RecordError

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
OLE = b"\xd0\xcf\x11\xe0"
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
MAX_ARCHIVE_MEMBERS = 10_000  # listing an archive makes a Python object of each member
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
# An object, or an array of objects or arrays, or a flat array. A log line such as `[12:00:01] 1,2` is none of them.
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:(?:```|//).*\s*(?=[\[{]))?(?:\{\s*["}]|\[\s*[\[{]|\[[^\]]*\]\s*\Z)')


def unpack(content: bytes) -> bytes:
    """The file inside a gzip file or a zip archive of one file. Anything else is returned as it is."""
    try:
        if content.startswith(GZIP):
            content = _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(content)))
        return _unzip(content) if content.startswith(ZIP) else content
    except (OSError, EOFError, ValueError, RuntimeError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        raise RecordError(
            "The compressed file or workbook is damaged or cut short. Save it and send it again."
        ) from error


def is_workbook(content: bytes) -> bool:
    return content.startswith((ZIP, OLE))


def is_matlab(content: bytes) -> bool:
    if content.startswith(b"MATLAB") and content[126:128] in (b"IM", b"MI"):
        return True
    # Version 4 has no signature: a type code, the shape, a flag for complex values, and a name that ends in NUL.
    kind, _, _, imaginary, length = struct.unpack_from("<5I", content.ljust(20) if len(content) < 20 else content)
    return kind < 60 and imaginary < 2 and 1 < length <= 64 and content[19 + length : 20 + length] == b"\0"


def is_json(content: bytes) -> bool:
    return _JSON_START.match(content) is not None


def parse_json(content: bytes) -> Any:
    """JSON, also as Python writes it with NaN, one document a line, or with comment lines or a code fence."""
    if len(content) > MAX_JSON_VALUES:
        check_cells(content.count(b","), MAX_JSON_VALUES)
    content = content.removeprefix(BYTE_ORDER_MARK)
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        fault = f"{error.msg} at line {error.lineno}, column {error.colno}"
    content = re.sub(rb"(?m)^[ \t]*(?:```|//).*", b"", content)
    for text in (content, b"[" + re.sub(rb"\},?[ \t]*[\r\n]\s*\{", b"},{", content).rstrip(b", \r\n") + b"]"):
        try:
            # Encoding again turns NaN into null, and refuses text that is not Unicode.
            return orjson.loads(orjson.dumps(json.loads(text)))
        except (ValueError, TypeError, RecursionError):
            continue
    raise RecordError(f"The JSON is damaged: {fault}. Save it and send it again.")


def _unzip(content: bytes) -> bytes:
    if content.count(b"PK\x01\x02") > MAX_ARCHIVE_MEMBERS:
        raise RecordError("The zip archive holds too many files. Send one record at a time.")
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_unpacked(sum(member.file_size for member in archive.infolist()))
    if WORKBOOK_MEMBERS & set(archive.namelist()):
        return content
    files = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
    if len(files) != 1:
        raise RecordError(f"The zip archive holds {len(files)} files. Send one record at a time.")
    if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile cannot bound the others
        raise RecordError("The zip archive uses an unusual compression. Send the file itself, or use gzip.")
    return _read_bounded(archive.open(files[0]))


def _read_bounded(file: IO[bytes] | gzip.GzipFile) -> bytes:
    unpacked = io.BytesIO()
    while unpacked.tell() <= MAX_UNPACKED_BYTES and (piece := file.read(4 * MEGABYTE)):
        unpacked.write(piece)
    check_unpacked(unpacked.tell())
    return unpacked.getvalue()

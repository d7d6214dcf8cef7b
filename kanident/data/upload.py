"""From the bytes of an upload to an Experiment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kanident.data.assemble import assemble
from kanident.data.experiment import Experiment
from kanident.data.given import read_form
from kanident.data.limits import MEGABYTE, check_upload
from kanident.data.readers import containers
from kanident.data.readers.isolation import isolated
from kanident.data.readers.text import read_text
from kanident.data.readers.tree import find_tables
from kanident.data.roles.choice import choose_roles
from kanident.data.table import Table, with_distinct_names
from kanident.data.time.clocks import choose_time
from kanident.data.time.timeline import find_timeline
from kanident.schema.base import Notice
from kanident.schema.errors import OptionError, RecordError
from kanident.schema.options import Options

LARGE_JSON = 8 * MEGABYTE  # more is read in another process: decoding holds the interpreter's lock
LARGE_TEXT = 64 * MEGABYTE  # more is read in another process: splitting takes much memory


def read_record(content: bytes, options: Options | None = None) -> Experiment:
    """Reads a file of any format, or the JSON form. `options` outrank those in the JSON form."""
    return read_upload(content, options.model_dump(exclude_unset=True) if options else {})[0]


def read_upload(content: bytes, fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
    """The record, and the options in force: `fields`, from a query or form, over those in the JSON form."""
    check_upload(len(content))
    content = containers.unpack(content)
    if not content or content.isspace():
        raise RecordError("The upload is empty. Send the file as the body, or in the form field 'file'.")
    if containers.is_workbook(content):
        return _read_binary("workbook:read_workbook", "workbook", content, Options.parse(fields))
    if containers.is_matlab(content):
        return _read_binary("matlab:read_matlab", ".mat file", content, Options.parse(fields))
    reader, large = (read_json, LARGE_JSON) if containers.is_json(content) else (read_table, LARGE_TEXT)
    if len(content) <= large:
        return reader(content, fields)
    outcome: tuple[Experiment, Options] = isolated(f"{__name__}:{reader.__name__}", "file", content, dict(fields))
    return outcome


def read_table(content: bytes, fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
    options = Options.parse(fields)
    return _first_experiment([read_text(content)], options), options


def read_json(content: bytes, fields: Mapping[str, Any]) -> tuple[Experiment, Options]:
    document = containers.parse_json(content)
    if isinstance(document, dict) and "output" in document:
        return read_form(document, fields)
    options = Options.parse(fields)
    return _first_experiment(find_tables(document, "json"), options), options


def _read_binary(reader: str, what: str, content: bytes, options: Options) -> tuple[Experiment, Options]:
    return _first_experiment(isolated(f"kanident.data.readers.{reader}", what, content), options), options


def _first_experiment(tables: list[Table], options: Options) -> Experiment:
    """The record in the first table that holds one. If none does, the first table's fault is the likeliest."""
    faults = []
    for table in tables:
        try:
            experiment = _experiment_in(with_distinct_names(table), options)
        except (RecordError, OptionError) as fault:
            faults.append(fault)
            continue
        if len(tables) == 1:
            return experiment
        part = table.part or f"the arrays of {table.rows:,} samples"
        message = f"The file holds several tables, and the record is read from {part}. To use another, send it alone."
        return replace(experiment, notices=(Notice(code="several_tables", message=message), *experiment.notices))
    raise faults[0]


def _experiment_in(table: Table, options: Options) -> Experiment:
    table, time = choose_time(table, options)
    timeline = find_timeline(table, time, options)
    return assemble(table, timeline, choose_roles(table, timeline, options), options)

"""Any mix of forms gives the same record, and any bytes give a record or a refusal."""

import gzip
import json
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kanident.data.limits import MIN_ROWS
from kanident.data.storage import dump_record
from kanident.schema.errors import KanidentError
from tests.data.samples import (
    COUNT,
    MILLIS,
    ROWS,
    T,
    U,
    Y,
    assert_is_the_test,
    matlab,
    noise,
    read,
    stamps,
    table,
    workbook,
)
from tests.data.test_formats import WORKSPACES
from tests.data.test_layouts import LAYOUTS

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)

TIMES = [
    ("t", T),
    ("Zeit [ms]", MILLIS + 1503),
    ("time (min)", T / 60),
    ("Time (s)", T - 10),
    ("timestamp", MILLIS + 1_709_596_760_000),
    ("Date", stamps("%Y-%m-%dT%H:%M:%S.%fZ")),
    ("Hora", stamps("%H:%M:%S.%f")),
]
NAMES = [("u", "y"), ("OP", "PV"), ("CH1", "CH2"), ("Stellgröße (%)", "Temperatur (°C)"), ("Output", "Input")]
DECOYS = [
    ("SP", [50] * ROWS),
    ("Ambient", np.round(22 + noise(0.02, 1), 2)),
    ("Mode", ["MAN"] * ROWS),
    ("index", COUNT),
]
PREAMBLES = ["", "Step test 3\n\n", "# Samples: 200\n# Date: 2024-03-04\n", "Rig{sep}2\nGain{sep}2.5{sep}4\n\n"]
FOOTERS = ["", "\n\nEnd of log\n", "Rows{sep}200\n"]


@st.composite
def files(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    sep = pick(",", ";", "\t", "|", "  ", ", ")
    (u, y) = pick(*NAMES)
    holes = draw(st.sets(st.integers(0, ROWS - 1), max_size=3))
    hole = pick("NaN", "#N/A", "null")
    columns = [pick(*TIMES), (u, U), (y, [hole if k in holes else value for k, value in enumerate(Y)])]
    columns = draw(st.permutations(columns + draw(st.lists(st.sampled_from(DECOYS), unique_by=id))))
    quote = pick("", '"') if sep.strip(" ") else ""
    comma = pick(False, True) and (bool(quote) or "," not in sep)
    order = pick(1, -1)
    end = pick("", sep)
    cells = [[f"{quote}{cell}{quote}" for cell in values[::order]] for _, values in columns]
    header = sep.join(f"{quote}{name}{quote}" for name, _ in columns)
    body = table(header, *cells, sep=sep, comma=comma).replace("\n", f"{end}\n")
    text = pick(*PREAMBLES).format(sep=sep) + body + pick(*FOOTERS).format(sep=sep)
    content = text.replace("\n", pick("\n", "\r\n", "\r")).encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    return pick(bytes, gzip.compress)(content), len(holes)


@seeded
@given(files())
def test_any_mix_of_forms_gives_the_same_record(file):
    content, holes = file
    assert_is_the_test(read(content), missing=holes)


def assert_sound_or_refused(content, **options):
    with suppress(KanidentError):
        record = read(content, **options)
        assert np.isfinite(record.time).all()
        assert (np.diff(record.time) > 0).all()
        for output in record.outputs:
            known = output.values[~np.isnan(output.values)]
            assert len(output.values) == len(record.time)
            assert len(known) >= MIN_ROWS
            assert 0 < np.ptp(known) < np.inf
        for signal in record.inputs:
            assert signal.times[0] < record.time[-1]
            assert np.isfinite(signal.moves).all()
            assert signal.moves.all()
        dump_record(record)


ORIGINALS = [text.encode() for text in LAYOUTS.values()]
ORIGINALS += [json.dumps({"t": T.tolist(), "u": U.tolist(), "y": Y.tolist()}).encode(), gzip.compress(ORIGINALS[0])]
ORIGINALS += [workbook(Log=np.c_[T, U, Y].tolist()), matlab(WORKSPACES["scope"], compress=False)]
OPTIONS = st.sampled_from(
    [
        {},
        {"sample_time": 1},
        {"output_column": 1},
        {"time_column": 1},
        {"input_column": 0},
        {"step_size": 2, "start": 5},
    ]
)
CELLS = [
    "",
    "0",
    "1",
    "-2.5",
    "1,5",
    "1e300",
    "1e-300",
    "NaN",
    "t",
    "y",
    "time",
    "12:30",
    "2024-01-02",
    '"',
    "on",
    "dt=0",
]
JSON = st.recursive(
    st.none() | st.floats() | st.sampled_from(CELLS) | st.sampled_from([T.tolist(), U.tolist(), Y.tolist(), CELLS]),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["time", "input", "output", "data", "names"]), inner)
    ),
    max_leaves=14,
)


@seeded
@given(st.binary() | st.text().map(str.encode) | JSON.map(json.dumps), OPTIONS)
def test_arbitrary_bytes(content, options):
    assert_sound_or_refused(content, **options)


@seeded
@given(
    st.sampled_from(ORIGINALS), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 60), st.binary(max_size=6))), OPTIONS
)
def test_damaged_files(content, edits, options):
    for place, length, insert in edits:
        at = int(place * len(content))
        content = content[:at] + insert + content[at + length :]
    assert_sound_or_refused(content, **options)


@seeded
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=5), max_size=40), st.sampled_from(",; "), OPTIONS)
def test_tables_of_arbitrary_cells(rows, sep, options):
    assert_sound_or_refused("\n".join(sep.join(row) for row in rows), **options)

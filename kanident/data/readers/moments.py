"""Cells that hold dates and clock times become seconds."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from kanident.data.table import Kind
from kanident.schema.arrays import Floats

DAY = 86400.0
MAX_DATES = 5000  # over thirteen years; each distinct date is parsed by itself
EPOCH = datetime(1970, 1, 1)

# These patterns suit both Python and Arrow's RE2.
_MONTH = r"[^\s0-9.,;:/|-]{3,10}\.?"
_DATE = (
    r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|(?:19|20)[0-9]{6}"
    rf"|(?:{_MONTH},? )?(?:[0-9]{{1,2}}\.?[- /]?{_MONTH}[- /]?|{_MONTH} +[0-9]{{1,2}},? )[0-9]{{2,4}}"
)
_CLOCK = (
    r"(?P<first>[0-9]{1,3}):(?P<second>[0-9]{1,2})(?::(?P<third>[0-9]{1,2}))?(?:[.,:](?P<fraction>[0-9]{1,24}))?"
    r" ?(?P<half>[AaPp]\.? ?[Mm]\.?)? ?(?:Z|[A-Z]{3,4})?(?:(?P<zone>[-+][0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?"
)
_MOMENT = rf"^(?:(?P<date>{_DATE})[T_,;-]? *|(?P<days>[0-9]{{1,4}}) days?,? )?(?:{_CLOCK})?$"
_PATTERN = re.compile(_MOMENT)


@dataclass(frozen=True)
class Moments:
    values: Floats
    kind: Kind
    unit: str = "s"
    doubt: str | None = None


def is_moment(cell: str) -> bool:
    match = _PATTERN.match(cell)
    return bool(match and (match["first"] or match["date"]))


def read_moments(cells: pa.ChunkedArray) -> Moments:
    minutes, seconds = _without_seconds(cells.combine_chunks())
    rows = minutes.indices.to_numpy()
    parts = pc.extract_regex(minutes.dictionary, _MOMENT)
    first, second, third = (_field(parts, name) for name in ("first", "second", "third"))
    fraction = pc.binary_join_element_wise("0.", pc.struct_field(parts, "fraction"), "").cast(pa.float64())
    fraction = fraction.to_numpy(zero_copy_only=False)
    dates = pc.struct_field(parts, "date").fill_null("").dictionary_encode()
    dated = bool(pc.any(pc.not_equal(dates.dictionary, "")).as_py())
    half = pc.utf8_lower(pc.utf8_slice_codeunits(pc.struct_field(parts, "half"), 0, 1)).fill_null("")
    morning, afternoon = (pc.equal(half, letter).to_numpy(zero_copy_only=False) for letter in "ap")
    if not dated and np.isnan(third).all() and not (morning | afternoon).any():
        return _two_fields(first[rows], (second + fraction)[rows])
    hours = np.where(morning | afternoon, first % 12 + 12 * afternoon, first)
    clock = hours * 3600 + second * 60 + np.nan_to_num(third) + fraction
    zone = np.nan_to_num(_field(parts, "zone"))
    clock += np.nan_to_num(_field(parts, "days")) * DAY - zone * 3600
    clock -= np.copysign(np.nan_to_num(_field(parts, "zone_minutes")), zone) * 60
    days, doubt = _days(dates) if dated else (None, None)
    if days is not None:
        return Moments((days * DAY + np.nan_to_num(clock))[rows] + seconds, "date", doubt=doubt)
    twelve_hours = not ((hours < 1) | (hours > 12)).any()
    return Moments(_unwrapped(clock[rows] + seconds, DAY / 2 if twelve_hours else DAY), "clock")


def _without_seconds(cells: pa.Array) -> tuple[pa.DictionaryArray, Floats]:
    """The cells with 0 for their seconds, which leaves few distinct ones for the slow pattern, and the seconds."""
    pieces = pc.split_pattern(cells, ":", max_splits=2)
    whole = pc.equal(pc.list_value_length(pieces), 3)
    hour, minute, tail = (pc.list_element(pc.if_else(whole, pieces, pa.scalar([""] * 3)), k) for k in range(3))
    tails = tail.dictionary_encode()
    split = pc.extract_regex(tails.dictionary, r"^(?P<seconds>[0-9]{1,2}(?:[.,][0-9]+)?)(?P<rest>.*)$")
    seconds = pc.replace_substring(pc.struct_field(split, "seconds"), ",", ".").cast(pa.float64()).take(tails.indices)
    rest = pc.binary_join_element_wise("00", pc.struct_field(split, "rest"), "").take(tails.indices)
    minutes = pc.coalesce(pc.binary_join_element_wise(hour, minute, rest, ":"), cells)
    return minutes.dictionary_encode(), seconds.fill_null(0).to_numpy()


def _field(parts: pa.StructArray, name: str) -> Floats:
    text = pc.struct_field(parts, name)
    values: Floats = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _two_fields(first: Floats, second: Floats) -> Moments:
    """12:30 is minutes and seconds, or hours and minutes. The values count the smaller unit."""
    known = first[np.isfinite(first)]
    if (known > 23).any() or (second % 1 > 0).any():
        return Moments(_unwrapped(first * 60 + second, 3600), "clock")
    if not len(known) or known.min() == 0:
        doubt = "its times are read as minutes:seconds; for hours:minutes give time_unit=min"
        return Moments(first * 60 + second, "clock", "s", doubt)
    doubt = "its times are read as hours:minutes; for minutes:seconds give time_unit=s"
    return Moments(_unwrapped(first * 60 + second, 1440), "clock", "min", doubt)


def _unwrapped(clock: Floats, period: float) -> Floats:
    """Counts on past midnight."""
    known = np.isfinite(clock)
    turns = np.round(np.diff(clock[known], prepend=clock[known][:1]) / period)
    clock[known] -= period * np.cumsum(turns)
    return clock


def _days(dates: pa.DictionaryArray) -> tuple[Floats | None, str | None]:
    """Days since 1970. Where 01/02 may be read either way, the reading that keeps the rows together is right."""
    if len(dates.dictionary) > MAX_DATES:
        return None, None
    texts = dates.dictionary.to_pylist()
    options = [np.array([_day(text, day_first) for text in texts]) for day_first in (False, True)]
    options = [days for days in options if np.isfinite(days).sum() > sum(map(bool, texts)) / 2]
    if not options:
        return None, None
    spans = [np.nanmax(days) - np.nanmin(days) for days in options]
    days = options[int(np.argmin(spans))]
    doubt = None
    if min(spans) < max(spans) and min(spans) >= len(texts):
        doubt = f"its dates, such as {texts[0]!r}, are read with the {('month', 'day')[np.argmin(spans)]} first"
    return days[dates.indices.to_numpy()], doubt


def _day(text: str, day_first: bool) -> float:
    try:
        return float((parser.parse(text, dayfirst=day_first and not text[:4].isdigit(), ignoretz=True) - EPOCH).days)
    except (ValueError, OverflowError):
        return np.nan

"""DataFrames, to and from the text of a table. The library's own reader does the rest, as it would for a file.

`options` are always the "data" section of a config.
"""

from __future__ import annotations

import datetime
import io
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gyre import _core
from gyre._core import Error

try:
    import pandas as pd
except ImportError:
    raise Error("a table is given as a DataFrame; install pandas, or name a file with output=") from None

Options = Mapping[str, Any]

UNIX_UNITS = {"unix_seconds": "s", "unix_milliseconds": "ms"}
# Earlier releases read the last digit wrongly unless they are asked, and later ones warn of being asked.
EXACT_NUMBERS = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def names_in(options: Options, *keys: str) -> list[str]:
    values = (options.get(key) or [] for key in keys)
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def column_named(frame: pd.DataFrame, name: str) -> pd.Series | None:
    """As the reader finds one: by its name, or else in another letter case."""
    same = [i for i, own in enumerate(frame.columns) if own == name]
    same = same or [i for i, own in enumerate(frame.columns) if str(own).lower() == name.lower()]
    return frame.iloc[:, same[0]] if same else None


def is_wide(options: Options) -> bool:
    return options.get("layout") == "wide"


def as_times(values: pd.Series | pd.Index | None) -> pd.Series | None:
    """Any of the types that pandas has for times as its usual one. None for other values."""
    if values is None:
        return None
    if isinstance(values.dtype, pd.CategoricalDtype):
        return None if as_times(values.dtype.categories) is None else as_times(pd.Series(values.to_numpy()))
    if isinstance(values.dtype, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex(values).to_timestamp(), name=values.name)
    if values.dtype.kind == "M" or pd.api.types.infer_dtype(values) in ("date", "datetime"):
        try:
            return pd.Series(pd.DatetimeIndex(values), name=values.name)
        except ValueError:
            # Objects of several zones have no type in common, and go in as their text.
            return None
    return None


def plain_frame(data: Any, options: Options) -> pd.DataFrame:
    """Its columns are named by strings or times. Among them is an index that has a name or holds times."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        data = data.to_pandas()
    frame = data.to_frame("value" if data.name is None else data.name) if isinstance(data, pd.Series) else data
    if isinstance(frame.columns, pd.MultiIndex):
        raise Error("the frame's columns have several levels; give each column one name")
    given = names_in(options, "columns")
    is_unnamed = len(given) == frame.shape[1] and list(frame.columns) == list(range(len(given)))
    names = [name if isinstance(name, datetime.date | pd.Period) else str(name).strip() for name in frame.columns]
    frame = frame.set_axis(given if is_unnamed else pd.Index(names, dtype=object), axis=1)

    levels = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and as_times(values) is not None:
            name = [*names_in(options, "time"), "time"][0]
        elif name is None and is_wide(options) and values.dtype.kind not in "iu":
            name = f"series_{level + 1}"
        if name is not None and str(name) not in frame.columns:
            levels[str(name)] = values
    frame = frame.reset_index(drop=True)
    return pd.concat([pd.DataFrame(levels), frame], axis=1) if levels else frame


def category_columns(frame: pd.DataFrame, options: Options) -> list[str]:
    """Those of the categorical columns that a model would see or predict."""
    keys = names_in(options, "time", "series", "label")
    used = names_in(options, "inputs", "known", "static", "targets")
    takes_all = not options.get("inputs") and not options.get("horizon")
    categorical = (name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.CategoricalDtype))
    return [name for name in categorical if name not in keys and (takes_all or name in used)]


def time_format_of(options: Options) -> str:
    """Of the first column of time, if it is a pattern or counts from 1970; else empty."""
    written = options.get("time_format") or ""
    if "%" not in written:
        return written if written in UNIX_UNITS else ""
    return written.split(" ")[0] if len(names_in(options, "time")) > 1 else written


def times_as_written(times: pd.Series, time_format: str) -> pd.Series:
    if time_format in UNIX_UNITS:
        epoch = pd.Timestamp(0, tz="UTC")
        return (pd.to_datetime(times, utc=True) - epoch) / pd.Timedelta(1, UNIX_UNITS[time_format])
    if not time_format:
        return times
    pattern = time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S").replace("%R", "%H:%M")
    texts = times.dt.strftime(pattern)
    if texts.nunique() != times.nunique():
        raise Error(f'the "time_format" "{time_format}" cannot tell the times in "{times.name}" apart')
    return texts


def texts_of(values: pd.Index) -> list[str]:
    if not isinstance(values.dtype, pd.DatetimeTZDtype):
        return list(values.astype(str).tolist())
    # pandas writes times with a zone one at a time, twenty times as slowly.
    local = values.tz_localize(None)
    _, firsts, kinds = np.unique(local - values.tz_convert(None), return_index=True, return_inverse=True)
    offsets = [str(values[i]).removeprefix(str(local[i])) for i in firsts]
    clock = " 00:00:00" if local.is_normalized else ""
    return [text + clock + offsets[kind] for text, kind in zip(texts_of(local), kinds.tolist(), strict=True)]


def cells_of(column: pd.Series) -> tuple[Any, list[bytes]]:
    """Real numbers; or each cell's position among the column's different texts, and those."""
    if column.dtype.kind == "f" and not isinstance(column.dtype, pd.SparseDtype) and column.dtype.itemsize in (4, 8):
        return np.require(column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan), requirements="CA"), []
    positions, values = pd.factorize(column.map(str, na_action="ignore") if column.dtype == object else column)
    return positions.astype(np.int64), [text.encode(errors="surrogatepass") for text in texts_of(values)]


def table_bytes(frame: pd.DataFrame, options: Options) -> bytes:
    """Times and numbers are spelt as the options expect them, for a model of another country's file."""
    first_time = [name.lower() for name in names_in(options, "time")[:1]]
    time_format = time_format_of(options)
    columns = []
    for name, column in frame.items():
        times = as_times(column) if str(name).lower() in first_time else None
        columns.append(cells_of(column if times is None else times_as_written(times, time_format)))
    rows = _core.csv_rows(columns, options.get("decimal") == ",")
    # A wide table with "columns" has no header, as its first row would be a series.
    if is_wide(options) and options.get("columns"):
        return rows
    names = [str(name) for name in frame.columns]
    if (header := times_in_header(frame)) is not None and (times := as_times(header)) is not None:
        names[-len(times) :] = texts_of(pd.Index(times_as_written(times, time_format)))
    header_cells = [(np.zeros(1, np.int64), [name.encode(errors="surrogatepass")]) for name in names]
    return _core.csv_rows(header_cells, False) + rows


def times_in_header(frame: pd.DataFrame) -> pd.Series | None:
    """Those that name the last columns, as in a wide table."""
    times = list(itertools.takewhile(lambda name: not isinstance(name, str), reversed(frame.columns)))
    return pd.Series(times[::-1], name="the header") if times else None


def values_like(texts: pd.Series, like: pd.Series | None) -> pd.Series:
    """Names of series and labels, as the values and the type that the given frame had for them."""
    # The library guards text that a spreadsheet would take for a formula.
    unguarded = texts.str.replace(r"^'(?=[=+\-@])", "", regex=True)
    if like is None:
        return unguarded
    own = {}
    for value in like.dropna().unique():
        text = str(value).strip()
        own[re.sub(r"^(-?\d+)\.0$", r"\1", text)] = own[text] = own[str(value)] = value
    known = texts.where(texts.isin(own), unguarded)
    return known.map(own).astype(like.dtype) if known.isin(own).all() else unguarded


def parsed_times(texts: pd.Series, like: pd.Series, time_format: str) -> pd.Series:
    """In the zone of `like`."""
    zone = getattr(like.dtype, "tz", None)
    if time_format in UNIX_UNITS:
        times = pd.to_datetime(pd.to_numeric(texts), unit=UNIX_UNITS[time_format], utc=True).dt.tz_convert(zone)
    elif zone is not None and not time_format and like.dt.time.nunique() == 1:
        # Daily rows keep their time of day when the clocks change, of which the library knows nothing.
        local = pd.to_datetime(texts.str.replace(r"(Z|[+-]\d\d:\d\d)$", "", regex=True), format="ISO8601")
        times = local.dt.tz_localize(zone, ambiguous=[True] * len(local), nonexistent="shift_forward")
    else:
        has_offset = zone is not None and (not time_format or "%z" in time_format)
        # The library falls back on ISO 8601 for a time that the pattern cannot hold.
        times = pd.to_datetime(texts, format=time_format or "ISO8601", utc=has_offset, errors="coerce")
        times = times.fillna(pd.to_datetime(texts[times.isna()], format="ISO8601", utc=has_offset))
        if zone is not None:
            times = times.dt.tz_convert(zone) if has_offset else times.dt.tz_localize(zone)
    return times


def times_like(texts: pd.Series, like: pd.Series, time_format: str) -> pd.Series:
    """In the type of `like`, which holds times."""
    times = parsed_times(texts, as_times(like), time_format)
    # The future is among no categories.
    dtype = like.dtype.categories.dtype if isinstance(like.dtype, pd.CategoricalDtype) else like.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return times.dt.to_period(dtype.freq)
    return (times.dt.date if pd.api.types.infer_dtype(like) == "date" else times).astype(dtype)


def frame_of(table: bytes, options: Options, like: pd.DataFrame | None) -> pd.DataFrame:
    """A table that a command wrote, with the series, times and labels in the types that they have in `like`."""
    like = pd.DataFrame() if like is None else like
    names = list(pd.read_csv(io.BytesIO(table), nrows=0).columns)
    series = [name.lower() for name in names_in(options, "series") or (["series"] if is_wide(options) else [])]
    texts = [n for n in names if n.lower() in series or any(other.startswith(n + "=") for other in names)]
    if names == ["output", "score"]:
        texts = ["output"]
    time_names = [name.lower() for name in names_in(options, "time")]
    times = [name for name in names if [name.lower()] == time_names]
    own_times = (times_in_header(like) if is_wide(options) else column_named(like, times[0])) if times else None
    has_times = as_times(own_times) is not None

    types = dict.fromkeys(texts + times if has_times else texts, str)
    frame = pd.read_csv(io.BytesIO(table), dtype=types, keep_default_na=False, na_values=[""], **EXACT_NUMBERS)
    for name in texts:
        own = column_named(like, name)
        if own is None and is_wide(options) and [name.lower()] == series and not like.empty:
            own = like.iloc[:, 0]
        frame[name] = values_like(frame[name], own)
    if has_times:
        frame[times[0]] = times_like(frame[times[0]], own_times, time_format_of(options))
    return frame

"""DataFrames, to and from the text of a table. The library's own reader does the rest, as it would for a file.

`options` are always the "data" section of a config.
"""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from typing import Any

from gyre._core import Error

try:
    import pandas as pd
except ImportError:
    raise Error("a table is given as a DataFrame; install pandas, or name a file with output=") from None

Options = Mapping[str, Any]

UNIX_UNITS = {"unix_seconds": "s", "unix_milliseconds": "ms"}


def names_in(options: Options, *keys: str) -> list[str]:
    values = (options.get(key) or [] for key in keys)
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def column_named(frame: pd.DataFrame, name: str) -> pd.Series | None:
    """As the reader finds one: by its name, or else in another letter case."""
    same = [i for i, own in enumerate(frame.columns) if own == name]
    same = same or [i for i, own in enumerate(frame.columns) if own.lower() == name.lower()]
    return frame.iloc[:, same[0]] if same else None


def is_time(values: pd.Series | pd.Index) -> bool:
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def plain_frame(data: Any, options: Options) -> pd.DataFrame:
    """With strings for the names of its columns, among which is an index that has a name or holds times."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        data = data.to_pandas()
    frame = data.to_frame("value" if data.name is None else data.name) if isinstance(data, pd.Series) else data
    if isinstance(frame.columns, pd.MultiIndex):
        raise Error("the frame's columns have several levels; give each column one name")
    given = names_in(options, "columns")
    is_unnamed = len(given) == frame.shape[1] and list(frame.columns) == list(range(len(given)))
    frame = frame.set_axis(given if is_unnamed else [str(name).strip() for name in frame.columns], axis=1)

    levels = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and is_time(values):
            name = [*names_in(options, "time"), "time"][0]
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


def table_bytes(frame: pd.DataFrame, options: Options) -> bytes:
    """Times and numbers are spelt as the options expect them, for a model of another country's file."""
    frame = frame.copy(deep=False)
    first_time = [name.lower() for name in names_in(options, "time")[:1]]
    for position, name in enumerate(frame.columns):
        column = frame.iloc[:, position]
        if name.lower() in first_time and is_time(column):
            times = column if column.dtype.kind == "M" else column.dt.to_timestamp()
            frame.isetitem(position, times_as_written(times, time_format_of(options)))
    # A wide table with "columns" has no header, as its first row would be a series.
    header = options.get("layout") != "wide" or not options.get("columns")
    text = io.BytesIO()
    frame.to_csv(text, index=False, header=header, decimal="," if options.get("decimal") == "," else ".")
    return text.getvalue()


def values_like(texts: pd.Series, like: pd.Series | None) -> pd.Series:
    """Names of series and labels, as the values and the type that the given frame had for them."""
    # The library guards text that a spreadsheet would take for a formula.
    unguarded = texts.str.replace(r"^'(?=[=+\-@])", "", regex=True)
    if like is None:
        return unguarded
    own = {}
    for value in like.dropna().unique():
        text = str(value).strip()
        own[re.sub(r"^(-?\d+)\.0$", r"\1", text)] = own[text] = value
    known = texts.where(texts.isin(own), unguarded)
    return known.map(own).astype(like.dtype) if known.isin(own).all() else unguarded


def times_like(texts: pd.Series, like: pd.Series, time_format: str) -> pd.Series:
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
    return times.dt.to_period(like.dt.freq) if isinstance(like.dtype, pd.PeriodDtype) else times.astype(like.dtype)


def frame_of(table: bytes, options: Options, like: pd.DataFrame | None) -> pd.DataFrame:
    """A table that a command wrote, with the series, times and labels in the types that they have in `like`."""
    like = pd.DataFrame() if like is None else like
    names = list(pd.read_csv(io.BytesIO(table), nrows=0).columns)
    series = {name.lower() for name in names_in(options, "series")}
    texts = [n for n in names if n.lower() in series or any(other.startswith(n + "=") for other in names)]
    if names == ["output", "score"]:
        texts = ["output"]
    time_names = names_in(options, "time")
    own_times = column_named(like, time_names[0]) if len(time_names) == 1 else None
    times = [n for n in names if own_times is not None and is_time(own_times) and n.lower() == time_names[0].lower()]

    types = dict.fromkeys(texts + times, str)
    frame = pd.read_csv(
        io.BytesIO(table), dtype=types, keep_default_na=False, na_values=[""], float_precision="round_trip"
    )
    for name in texts:
        frame[name] = values_like(frame[name], column_named(like, name))
    for name in times:
        frame[name] = times_like(frame[name], own_times, time_format_of(options))
    return frame

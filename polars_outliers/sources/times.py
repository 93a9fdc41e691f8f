"""Dates and times as people write them. The order of day and month is never guessed."""

import polars as pl

from polars_outliers.errors import OptionError
from polars_outliers.sources.spelling import (
    UnreadableError,
    first_unread,
    sample,
    without_placeholders,
)

_YEAR_LAST = ("%d.%m.", "%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d %B ", "%d-%B-", "%B %d, ")
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%y-%m-%d"),
    *(start + year for year in ("%Y", "%y") for start in _YEAR_LAST),
)
_CLOCKS = (
    *(f"{gap}%H:%M:%S%.f{zone}" for gap in " T" for zone in ("", "%#z", " %#z", " UTC")),
    *("", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p"),
)
_DATE_LIKE = r"^(?:\d{1,4}[-/. ](?:\d\d?|\pL{3,9})[-/. ]\d{1,4}|\pL{3,9} \d\d?, \d{4})(?:$|[ T]\d)"


def holds_times(text: pl.Series) -> bool:
    values = sample(text)
    return 2 * values.str.contains(_DATE_LIKE).sum() > len(values)


def are_iso(text: pl.Series) -> bool:
    return sample(text).str.contains(r"^\d{4}-").all()


def readings(text: pl.Series, date_format: str | None) -> dict[str, pl.Series]:
    """The times by each spelling of the date that reads them all.

    They are Dates if no value has a time of day. Times with offsets come out in UTC.
    """
    dates = [date_format] if date_format else _DATES
    if not len(values := sample(text)):
        values = without_placeholders(text).drop_nulls()
    if not len(values):
        return {"": text.clear(len(text)).cast(pl.Datetime("us"))}
    if not date_format and are_iso(values):
        dates = dates[:1]
    tried = {date: _read(text, date, values[0]) for date in dates if clock_of(values[0], date)}
    if all(first_unread(text, read) for read in tried.values()):
        text = without_placeholders(text)
    fitting = {date: read for date, read in tried.items() if not first_unread(text, read)}
    if not fitting:
        nearest = min(tried.values(), key=pl.Series.null_count, default=text.clear(len(text)))
        raise UnreadableError(
            f"Column {text.name!r} has {first_unread(text, nearest)}, which cannot be read as a "
            "time like the rest. Correct it, or give date_format, such as '%d/%m/%Y'."
        )
    return fitting


def choose(text: pl.Series, fitting: dict[str, pl.Series], known: set[str]) -> pl.Series:
    """The one reading of `text`. `known` are the spellings that other files show for certain."""
    first, *others = [fitting[date] for date in fitting if date in known] or fitting.values()
    if not all(first.equals(other) for other in others):
        raise UnreadableError(
            f"Column {text.name!r} has dates such as {text.drop_nulls()[0]!r}, which could have "
            f"the day or the month first. Give date_format as {' or '.join(map(repr, fitting))}."
        )
    return first


def _read(text: pl.Series, date: str, example: str) -> pl.Series:
    """One spelling of the date, with as many spellings of the time of day as the column has."""
    layouts = [clock_of(example, date) or date]
    times = _parse(text, layouts[0])
    while len(rows := (times.is_null() & text.is_not_null()).arg_true()):
        rest = without_placeholders(text.gather(rows))
        layout = clock_of(next(iter(rest.drop_nulls()), ""), date)
        if not layout or (more := _parse(rest, layout)).dtype != times.dtype:
            break
        layouts.append(layout)
        times = times.scatter(rows, more)
    has_clock = any(code in layout for layout in layouts for code in ("%H", "%I", "%T", "%s"))
    return times if has_clock else times.cast(pl.Date)


def clock_of(value: str, date: str) -> str | None:
    """The whole layout that reads `value`."""
    stated_in_full = date not in _DATES and any(code in date for code in ("%H", "%I", "%T", "%s"))
    layouts = [date] if stated_in_full else [date + clock for clock in _CLOCKS]
    one = pl.Series([value])
    return next((layout for layout in layouts if _parse(one, layout)[0] is not None), None)


def _parse(text: pl.Series, layout: str) -> pl.Series:
    zone = "UTC" if layout.endswith(("z", "UTC")) else None
    try:
        times = text.str.to_datetime(layout, time_unit="us", time_zone=zone, strict=False)
    except pl.exceptions.PolarsError as error:
        raise OptionError(f"date_format {layout!r} does not work: {error}") from None
    # %Y would take a two-digit year at its word.
    return pl.select(pl.when(times.dt.year() >= 1000).then(times)).to_series()

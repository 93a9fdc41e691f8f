"""The options that the methods over time share."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any, Literal, Self

from polars_outliers.columns.names import as_list
from polars_outliers.errors import OptionError
from polars_outliers.options import Method, is_number, require, require_choice

Direction = Literal["both", "up", "down"]
Moment = date | str
Spans = Moment | list[Any] | tuple[Any, ...] | None
Moments = Moment | list[Any] | tuple[Any, ...] | None
DATE_OPTIONS = ("exclude", "holidays", "accept")
_DAY_TEXT = len("2026-03-01")


@dataclass(frozen=True, kw_only=True)
class OverTime(Method):
    time: str | None = None
    every: str | None = None
    time_zone: str | None = None
    direction: Direction = "both"
    min_change: float = 0.0
    exclude: Spans = None
    holidays: str | None = None
    accept: Moments = None

    @property
    def timing(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("time", "every", "time_zone")}

    @property
    def side(self) -> int:
        return {"both": 0, "up": 1, "down": -1}[self.direction]

    def during(self, start: datetime | None, end: datetime | None, zone: str | None) -> Self:
        return replace(self, time_zone=zone)

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in ("time", "every", "time_zone", "holidays"):
            text = getattr(self, option)
            require(option, text, isinstance(text, str | None), "text")
        require_choice("direction", self.direction, Direction)
        is_share = is_number(self.min_change) and 0 <= self.min_change < 1e6
        require("min_change", self.min_change, is_share, "a share of 0 or more, such as 0.1")
        # As text, which a model file can hold.
        excluded = [[str(end) for end in _ends(one)] for one in as_list(self.exclude)]
        accepted = [parse_moment("accept", one).isoformat() for one in as_list(self.accept)]
        object.__setattr__(self, "exclude", excluded or None)
        object.__setattr__(self, "accept", accepted or None)
        for span in excluded:
            excluded_span(span)
        if self.holidays:
            holidays_of(self.holidays, [])


@dataclass(frozen=True, kw_only=True)
class InWindows(OverTime):
    """For a method that cuts rows into windows."""

    start: Moment | None = None
    end: Moment | None = None

    def during(self, start: datetime | None, end: datetime | None, zone: str | None) -> Self:
        return replace(self, start=start, end=end, time_zone=zone)


def require_causal(method: OverTime, *needed: str) -> None:
    if method.contamination is not None:
        raise OptionError(
            f"{method.name} judges by the past alone, so it takes no contamination. Use threshold."
        )
    if method.threshold is not None:
        require("threshold", method.threshold, 0 < method.threshold < 1e6, "above 0; 1 is usual")
    if any(getattr(method, option) is None for option in needed):
        example = ", ".join({"time": "time='ts'", "every": "every='1d'"}[one] for one in needed)
        raise OptionError(f"{method.name} needs {' and '.join(needed)}, as in {example}.")


def parse_moment(option: str, moment: Any) -> datetime:
    try:
        return datetime.fromisoformat(moment if isinstance(moment, str) else moment.isoformat())
    except (ValueError, AttributeError):
        raise OptionError(
            f"{option} takes a date or time such as 2026-03-01 or 2026-03-01T08:00, "
            f"but it has {moment!r}."
        ) from None


def _ends(span: Any) -> list[Any]:
    ends = span.split("/") if isinstance(span, str) else as_list(span)
    require("exclude", span, len(ends) in (1, 2), "a list of dates and [first, last] pairs")
    return [ends[0], ends[-1]]


def excluded_span(span: Any) -> tuple[datetime, datetime]:
    """Its start and its stop. A date covers its whole day, and a pair all from first to last."""
    ends = _ends(span)
    first, last = (parse_moment("exclude", moment) for moment in ends)
    last = last if last.year < 9999 else last.replace(year=9998)  # "for ever", with room to add
    stop = last + (timedelta(days=1) if len(str(ends[1])) <= _DAY_TEXT else timedelta.resolution)
    in_order = first.replace(tzinfo=None) < stop.replace(tzinfo=None)
    require("exclude", span, in_order, "in order, from first to last")
    return first, stop


def holidays_of(code: str, years: list[int]) -> list[date]:
    import holidays

    country, _, region = code.partition("-")
    try:
        return list(holidays.country_holidays(country.upper(), region or None, years))
    except NotImplementedError:
        raise OptionError(
            f"holidays must be a country code such as 'GB', or 'GB-SCT' for a region, but it is {code!r}."
        ) from None

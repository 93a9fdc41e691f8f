"""What a column is for, from its name, type and values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import polars as pl

from polars_outliers.columns.names import Schema, expand
from polars_outliers.columns.number_times import detect_form
from polars_outliers.columns.results import is_result
from polars_outliers.errors import ColumnError
from polars_outliers.options import require

Role = Literal["quantity", "category", "time", "identifier", "label", "text"]
Roles = Mapping[str, Role]

# The patterns apply to a name as lowercase words joined by "_".
_ID_NAME = re.compile(
    r"(.*_)?(id|uuid|guid|key|no|nr|num|number|ref)|id_.*|index|idx|row_?(nr|num|number|id)"
    r"|unnamed_0|index_level_\d+|"
)
_CODE_NAME = re.compile(
    r"(.*_)?(zip|zipcode|postcode|postal|plz|sku|code|ean|upc|gtin|isbn|mcc|fips|phone|pan|iban)"
    r"|account|basket|branch|card|category|client|customer|device|flight|household|invoice|item"
    r"|merchant|order|product|region|shop|store|supplier|terminal|till|user|vendor"
)
_LABEL_NAME = re.compile(
    r"((is|was|true)_)?(fraud|fraudulent|anomaly|anomalous|outlier)(_flag|_label)?"
    r"|(.*_)?label|target|class|planted|ground_truth|y_true"
)
_TIME_NAME = re.compile(r"(.*_)?(date|day|dt|time|timestamp|ts|epoch|at|created|updated)(_.*)?")
NUMBER_TEXT = re.compile(r"^\s*[-+$€£¥]?\d[\d ,.']*(e[-+]?\d+)?\s*[%$€£¥]?\s*$")
INDICATOR = "only 0 and 1"
_SAMPLE_ROWS = 1000
# Counts this dense would collide this often by chance, so ones that do not were handed out in turn.
_CHANCE_COLLISIONS = 10
_CODE_DIGITS = 12  # no amount in one column has so many digits in every row
_RECENT_SECONDS = (10**9, 2**31)  # 2001 to 2038: an unnamed number here is a time
_FREE_TEXT_SHARE = 0.5  # of values that are distinct: past it, most have no second row


class Inferred(NamedTuple):
    role: Role
    why: str
    holds_numbers: bool = False  # as text, although they could be judged


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=Id$)", "_", name)
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


def is_identifier(name: str) -> bool:
    """By its name alone."""
    return bool(_ID_NAME.fullmatch(words(name))) and bool(words(name) or not name)


def identifies(name: str, stated: Role | None) -> bool:
    """Without values, since a lazy query or SQL must know its columns before it sees one."""
    return stated == "identifier" or is_identifier(name)


def is_label(name: str) -> bool:
    return is_result(name) or bool(_LABEL_NAME.fullmatch(words(name)))


def check_roles(roles: Any) -> None:
    fits = roles is None or (
        isinstance(roles, Mapping) and all(role in get_args(Role) for role in roles.values())
    )
    require("roles", roles, fits, f"a mapping from column names to {get_args(Role)}")


def stated_roles(schema: Schema, roles: Roles | None) -> Roles:
    check_roles(roles)
    expand(schema, list(roles or ()), "roles")
    return roles or {}


def infer_role(column: pl.Series, stated: Role | None = None) -> Inferred:
    """The order of the rows changes nothing."""
    name, dtype = column.name, column.dtype
    if stated:
        return Inferred(stated, "set by roles")
    if is_result(name):
        return Inferred("label", "an earlier result")
    values = column.alias("")
    values = values.drop_nulls() if values.has_nulls() else values
    if is_label(name) and not (dtype.is_numeric() and values.n_unique() > 2):
        return Inferred("label", "its name")
    if dtype.is_temporal():
        return Inferred("quantity" if dtype == pl.Duration else "time", "its type")
    if dtype in (pl.Boolean, pl.Enum):
        return Inferred("category", "its type")
    if dtype.is_numeric():
        return _of_numbers(name, values.drop_nans() if _has_nan(values) else values)
    if is_text(dtype):
        return _of_text(name, values.cast(pl.String))
    return Inferred(
        "text", "no values" if dtype == pl.Null else f"{dtype.base_type()} is not judged"
    )


def _has_nan(values: pl.Series) -> bool:
    return values.dtype.is_float() and bool(np.isnan(values.to_numpy().max(initial=0)))


def _of_numbers(name: str, values: pl.Series) -> Inferred:
    numbers = values.cast(pl.Float64)
    array = numbers.to_numpy()
    is_whole = values.dtype.is_integer() or all(
        (part == np.floor(part)).all() for part in (array[:_SAMPLE_ROWS], array)
    )
    if is_identifier(name) and (is_whole or "id" in words(name).split("_")):
        return _code_or_identifier(values, "its name")
    if values.is_empty():
        return Inferred("quantity", "no values")
    if form := time_form(name, numbers):
        return Inferred("time", f"numbers that read as times ({form})")
    if not is_whole:
        return Inferred("quantity", "numbers with fractions")
    if _CODE_NAME.fullmatch(words(name)):
        return _code_or_identifier(values, "whole numbers, and the name of a code")
    low, high = float(array.min()), float(array.max())
    if (low, high) == (0, 1):
        return Inferred("category", INDICATOR)
    if low >= 10 ** (_CODE_DIGITS - 1) and high - low > low / 10 and high < 10 * low:
        return _code_or_identifier(values, "long numbers of one length")
    count = len(values)
    is_dense = 0 < count - 1 <= high - low <= count**2 / 2 / _CHANCE_COLLISIONS
    parts = (values.head(_SAMPLE_ROWS), values)
    if values.dtype.is_integer() and is_dense and all(one.n_unique() == len(one) for one in parts):
        return Inferred("identifier", "running numbers")
    return Inferred("quantity", "whole numbers")


def time_form(name: str, numbers: pl.Series) -> str | None:
    """A few stray values do not hide a column of times."""
    least = 10**4 if _TIME_NAME.fullmatch(words(name)) else 10**7
    if not least < numbers.to_numpy().max(initial=0) < np.inf:
        return None
    low, high = (numbers.quantile(share, "nearest") or 0.0 for share in (0.02, 0.98))
    with suppress(ColumnError):
        form = detect_form(low, max(high, low))
        seconds = low / 1000 ** max((len(f"{low:.0f}") - 10) // 3, 0)
        is_plain = form.startswith("%") or _RECENT_SECONDS[0] < seconds < _RECENT_SECONDS[1]
        if _TIME_NAME.fullmatch(words(name)) or (is_plain and high - low >= low * 1e-7 > 0):
            return form
    return None


def _of_text(name: str, values: pl.Series) -> Inferred:
    if values.is_empty():
        return Inferred("text", "no values")
    distinct = values.unique()
    sample = distinct.filter(distinct.hash() % (1 + len(distinct) // _SAMPLE_ROWS) == 0)
    is_code = is_identifier(name) or bool(_CODE_NAME.fullmatch(words(name)))
    is_code |= sample.str.contains(r"^0\d+$").any()
    holds_numbers = not is_code and 2 * sample.str.contains(NUMBER_TEXT.pattern).sum() > len(sample)
    if holds_numbers and sample.str.contains(r"\d[.,]\d").any():
        return Inferred("text", "numbers kept as text", True)
    if is_code or len(distinct) <= _FREE_TEXT_SHARE * len(values):
        found = _code_or_identifier(values, "text that repeats", len(distinct))
        return found._replace(holds_numbers=holds_numbers)
    if 2 * sample.str.contains(r"\S\s+\S+\s+\S").sum() > len(sample):
        return Inferred("text", "phrases that seldom repeat")
    return _code_or_identifier(values, "text", len(distinct))._replace(holds_numbers=holds_numbers)


def _code_or_identifier(values: pl.Series, why: str, distinct: int | None = None) -> Inferred:
    distinct = values.n_unique() if distinct is None else distinct
    if distinct > 0.95 * len(values):  # a few rows may have been loaded twice
        return Inferred("identifier", "a different value in nearly every row")
    return Inferred("category", why)

"""An incident moves many measurements. Keep the one that is its cause."""

from collections.abc import Callable

import polars as pl

from polars_outliers.windows.monitor.of_quantities import STUCK_SHARE
from polars_outliers.windows.monitor.of_rows import REPEATED_BY

_STUCK = 1.5  # times the share of the usual commonest value
_SMALL_FACTOR = 3.0  # a change of the rows' mix can move a quantity's size this much
_SLIGHT = 0.4  # in logarithms: what a few odd values do to a typical size
_FAR = 1.5  # in logarithms
_EXPLAINED = 0.5  # of a change in volume, in logarithms

kind, column, observed, expected = map(pl.col, ("kind", "column", "observed", "expected"))


def causes(found: pl.DataFrame) -> pl.DataFrame:
    """Of the flagged measurements. `found` has a `place` for each."""
    # Rows that lost some of their content are more alike.
    is_blurred = kind.is_in(["nulls", "sentinel", "format", "scale"]).any().over("cell")
    is_stuck = (pl.col("metric") == "share of the commonest value").any().over("cell")
    by_content = pl.col("metric") == f"{REPEATED_BY} content"
    found = found.filter(
        ~(
            (is_blurred & by_content)
            | (is_stuck & (kind == "duplicates") & (pl.col("metric") != f"{REPEATED_BY} time"))
        )
    )
    # Values that were only replaced are not lost, and so explain nothing.
    is_replaced = kind.is_in(["format", "new_value", "nulls"]).any().over("cell", column)
    found = found.filter(~(is_replaced & (kind == "lost_value")))
    found = found.sort("score", "column", "metric", descending=[True, False, False])
    is_first = pl.struct("cell", kind, column, pl.col("segment").is_null()).is_first_distinct()
    found = found.with_columns(pl.col("first").min().over("cell", kind, column)).filter(is_first)
    pairs = found.join(found, "cell", suffix=" of other").filter(
        pl.col("place") != pl.col("place of other")
    )
    effects = pairs.filter(_is_effect()).select(
        "place",
        "cell",
        "first",
        kind,
        column,
        lasts=_other("kind").is_in(["lost_value", "new_value"]),
    )
    # A change of mix becomes normal, and so must what it explained from the start.
    episodes = effects.filter("lasts", pl.col("cell") == pl.col("first"), kind == "scale")
    found = found.join(episodes, ["first", "kind", "column"], "anti", nulls_equal=True)
    # Where whole rows went null, one finding names all their columns.
    beside = pairs.filter(kind == "nulls", _other("kind") == "nulls", _same_rows())
    others = beside.group_by("place").agg(others=_other("column").unique().sort().str.join(", "))
    # A slight change of size may come from a few rows that are far off.
    is_far = (_other("observed") / _other("expected")).log().abs() > _FAR
    in_part = pairs.filter(
        kind == "scale",
        (observed / expected).log().abs() < _SLIGHT,
        _other("kind") == "distribution",
        column == _other("column"),
        is_far,
    )
    others = pl.concat(
        [
            others.select("place", others="so is " + pl.col("others")),
            in_part.select("place", others=_other("reason")),
        ]
    )
    found = found.join(effects, "place", "anti").join(
        others, "place", "left", maintain_order="left"
    )
    reason = pl.concat_str("reason", pl.lit("; ") + pl.col("others"), ignore_nulls=True)
    return found.with_columns(reason=reason).drop("others")


def _fills(sentinel: Callable[[str], pl.Expr], scale: Callable[[str], pl.Expr]) -> pl.Expr:
    """Whether one value explains a change of size, and is not a usual value in another unit."""
    is_stuck = (sentinel("share") > _STUCK) & (sentinel("observed") > STUCK_SHARE)
    is_slight = (scale("observed") / scale("expected")).log().abs() < _SLIGHT
    return is_stuck | is_slight | (scale("share").fill_null(1) < sentinel("observed"))


def _same_rows() -> pl.Expr:
    """Of two findings of nulls."""
    share = pl.col("share")
    return ((share == _other("share")) & (share > 0)) | (pl.col("segment") == _other("segment"))


def _other(name: str) -> pl.Expr:
    return pl.col(f"{name} of other")


def _is_effect() -> pl.Expr:
    """Whether the other finding of the same window explains this one."""

    def cause(*kinds: str) -> pl.Expr:
        return _other("kind").is_in(kinds)

    same_column, share, its_share = column == _other("column"), pl.col("share"), _other("share")
    change, its_change = (
        (observed / expected).log(),
        (_other("observed") / _other("expected")).log(),
    )
    is_weaker = (pl.col("score") < _other("score")) | (
        (pl.col("score") == _other("score")) & (pl.col("place") > _other("place"))
    )
    is_smaller = (share < its_share) | ((share == its_share) & is_weaker)
    is_whole, its_whole = pl.col("segment").is_null(), _other("segment").is_null()
    lost_explains = (1 - its_share).log() < _EXPLAINED * change
    explains_its_loss = (1 - share).log() < _EXPLAINED * its_change
    rules = {
        "volume": (cause("duplicates") & (change > 0))
        | (cause("lost_value") & (change < 0) & (observed > 0) & (lost_explains | ~is_whole))
        | (cause("new_value") & (change > 0) & (-(1 - its_share).log() > _EXPLAINED * change))
        | (cause("format", "new_value", "nulls") & ~is_whole)
        | (cause("volume") & ~its_whole & (is_whole | is_weaker)),
        "nulls": cause("nulls") & _same_rows() & is_weaker,
        "scale": (cause("sentinel") & same_column & _fills(_other, pl.col))
        | (
            cause("lost_value", "new_value", "volume")
            & (change.abs() < pl.lit(_SMALL_FACTOR).log())
        )
        | (cause("nulls") & same_column & (change.abs() < pl.lit(_SMALL_FACTOR).log())),
        "sentinel": cause("scale") & same_column & ~_fills(pl.col, _other),
        "new_value": (cause("format") & same_column)
        | (cause("new_value") & is_smaller & (its_share < 1.2 * share)),
        "lost_value": (cause("lost_value") & is_smaller)
        | (cause("volume") & its_whole & (its_change < 0) & ~explains_its_loss),
        "format": (cause("lost_value") & ~same_column & (expected > 0.02))
        | (cause("sentinel") & same_column),
        "timing": cause("volume", "lost_value", "duplicates", "new_value")
        & (pl.col("score") < 2 * _other("score")),
        "distribution": ~cause("distribution") | is_weaker,
    }
    return pl.any_horizontal((kind == name) & rule for name, rule in rules.items()).fill_null(False)

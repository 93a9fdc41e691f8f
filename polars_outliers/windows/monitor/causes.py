"""An incident moves many measurements. Keep the one that is its cause."""

import polars as pl

_STUCK = 1.5  # times the share of the usual commonest value
_SMALL_FACTOR = 3.0  # a change of the rows' mix can move a quantity's size this much
_EXPLAINED = 0.5  # of a change in volume, in logarithms

kind, column, observed, expected = map(pl.col, ("kind", "column", "observed", "expected"))


def causes(found: pl.DataFrame) -> pl.DataFrame:
    """Of the flagged measurements. `found` has a `place` for each."""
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
    return found.join(effects, "place", "anti")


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
        "nulls": cause("nulls") & (share == its_share) & (share > 0) & is_weaker,
        "scale": (
            cause("sentinel")
            & same_column
            & ((its_share > _STUCK) & (_other("observed") > 0.15) | (change.abs() < 0.4))
        )
        | (
            cause("lost_value", "new_value", "volume")
            & (change.abs() < pl.lit(_SMALL_FACTOR).log())
        )
        | (cause("nulls") & same_column & (change.abs() < pl.lit(_SMALL_FACTOR).log())),
        "sentinel": cause("scale")
        & same_column
        & ~((share > _STUCK) & (observed > 0.15))
        & (its_change.abs() >= 0.4),
        "new_value": (cause("format") & same_column)
        | (cause("new_value") & is_smaller & (its_share < 1.2 * share)),
        "lost_value": (cause("format", "new_value", "nulls") & same_column)
        | (cause("lost_value") & is_smaller)
        | (cause("volume") & its_whole & (its_change < 0) & ~explains_its_loss),
        "format": cause("lost_value") & ~same_column & (expected > 0.02),
        "timing": cause("volume", "lost_value", "duplicates", "new_value")
        & (pl.col("score") < 2 * _other("score")),
        "distribution": ~cause("distribution") | is_weaker,
    }
    return pl.any_horizontal((kind == name) & rule for name, rule in rules.items()).fill_null(False)

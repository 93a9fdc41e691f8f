"""From samples to what is measured in each window."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_outliers.columns.numbers import are_placeholders
from polars_outliers.runtime.arrays import Floats, Ints
from polars_outliers.runtime.groups import Groups
from polars_outliers.runtime.threads import run_tasks
from polars_outliers.windows.monitor.feed import Feed
from polars_outliers.windows.monitor.sampling import Reduced, count_copies
from polars_outliers.windows.monitor.watched import Watched

PARTS = (0.0, 0.05, 0.35, 0.65, 0.95, 1.0)  # of a quantity's rows, from the least
QUARTILES = (0.25, 0.5, 0.75)
BULK_SHARE = 0.01
SEGMENT_ROWS = 3  # the fewest whose median withstands one odd value
_LISTED_SHARE = 0.002  # a value with less, and under three rows, is listed only among few
_SMALL_WINDOW_SHARE = 0.03
_FEW_VALUES = 100
_FORMAT_ROWS = 300  # of a window, for text that seldom repeats
_LONGEST_PATTERN, _EXACT_LENGTHS = 24, 24


class Measures(NamedTuple):
    """Arrays are per cell. Each table has `cell`, and counts rows of the sample."""

    sampled: Ints
    nulls: dict[str, Ints]  # exact
    null_rows: dict[str, Floats]  # equal for columns that are null in the same rows
    copies: dict[str, Ints]  # (sampled or repeated, cell)
    offsets: Floats  # (quartile, cell): how far into the window, as a share of it
    numbers: dict[str, pl.DataFrame]  # per quantity: `n`, `size`, `least`, `greatest` and so on
    repeated: dict[str, pl.DataFrame]  # per quantity: `value`, `n`
    values: dict[
        str, pl.DataFrame
    ]  # per category: `value`, `n`, `of`, and sizes and nulls by place
    formats: dict[str, pl.DataFrame]  # per text: `aspect`, `value`, `n`, `of`, `distinct`...
    commonest: dict[str, pl.DataFrame]  # per varied column: `value`, `n`, `of`


def measure(turns: Iterable[Reduced], feed: Feed, watched: Watched) -> Measures:
    count = len(feed.rows)
    found = Measures(
        np.zeros(count, np.int64),
        {},
        {},
        {},
        np.full((len(QUARTILES), count), np.nan),
        {},
        {},
        {},
        {},
        {},
    )
    tables: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
    for sample, nulls, copies in turns:
        for name, own in nulls.items():
            found.nulls[name] = found.nulls.get(name, 0) + own
        for name, keys in copies.items():
            found.copies[name] = found.copies.get(name, 0) + count_copies(keys, count)
        sample = sample if sample["cell"].is_sorted() else sample.sort("cell")
        for key, table in _of_sample(sample.rechunk(), feed, watched, found).items():
            tables[key].append(table)
    for (part, name), own_tables in tables.items():
        getattr(found, part)[name] = pl.concat(own_tables, how="diagonal")
    return found


def _of_sample(
    sample: pl.DataFrame, feed: Feed, watched: Watched, found: Measures
) -> dict[tuple[str, str], pl.DataFrame]:
    assert feed.calendar
    cells = sample["cell"].to_numpy()
    groups = Groups.of_sizes(np.bincount(cells, minlength=len(feed.rows)))
    found.sampled[:] += groups.sizes
    filled, place = groups.sizes > 0, {name: str(at) for at, name in enumerate(watched.roles)}
    wall = groups.sort(feed.clock.wall_clock(sample["moment"].to_numpy()))
    starts, lengths = (
        part[feed.slots[filled]] for part in (feed.calendar.wall_starts, feed.calendar.wall_lengths)
    )
    for row, share in zip(found.offsets, QUARTILES, strict=True):
        row[filled] = (groups.quantile(wall, share)[filled] - starts) / np.maximum(lengths, 1)
    with_nulls = [name for name in watched.roles if sample[place[name]].has_nulls()]
    for name in with_nulls:
        mark = groups.sum(sample[place[name]].is_null().to_numpy() * sample["hash"].to_numpy())
        found.null_rows[name] = found.null_rows.get(name, 0) + mark

    tables, quantities = {}, watched.with_role("quantity")
    numbers = {name: sample[place[name]].cast(pl.Float64) for name in quantities}
    described = run_tasks(
        _of_quantity,
        ((numbers[name].to_numpy(), groups, *watched.units[name]) for name in quantities),
    )
    for name, (summary, repeated) in zip(quantities, described, strict=True):
        tables["numbers", name], tables["repeated", name] = summary, repeated
    sizes = {
        f"size {place[name]}": numbers[name].abs().cast(pl.Float32).replace(0, None)
        for name in quantities
    }
    nulls = {f"nulls {place[name]}": sample[place[name]].is_null() for name in with_nulls}
    categories = watched.with_role("category")
    inputs = (
        pl.DataFrame({"cell": sample["cell"], "value": sample[place[name]], **sizes, **nulls})
        for name in categories
    )
    counted = run_tasks(_of_category, ((own, list(sizes), list(nulls)) for own in inputs))
    for name, (listed, counts) in zip(categories, counted, strict=True):
        tables["values", name] = listed
        if name in watched.texts and name in watched.few_valued:
            tables["formats", name] = _formats(counts)
    rate = np.minimum(_FORMAT_ROWS * 2.0**32 / np.maximum(feed.rows, 1), 2.0**32)
    texts = [name for name in watched.texts if ("formats", name) not in tables]
    is_few = sample["hash"].to_numpy() < rate[cells]
    for name in dict.fromkeys(texts + watched.varied):
        few = sample.select("cell", value=place[name]).filter(is_few).drop_nulls()
        counts = few.group_by("cell", "value").len("n")
        if name in texts:
            tables["formats", name] = _formats(counts)
        if name in watched.varied:
            is_top = pl.col("n") == pl.max("n")
            tables["commonest", name] = counts.group_by("cell").agg(
                pl.col("value").filter(is_top).min(), pl.max("n"), of=pl.sum("n")
            )
    return tables


def _of_quantity(
    values: Floats, groups: Groups, centre: float, spread: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if not (present := ~np.isnan(values)).all():
        values, groups = values[present], groups.where(present)
    cells = np.flatnonzero(groups.sizes)
    groups = Groups.of_sizes(groups.sizes[cells])
    ascending = groups.sort(values)
    with np.errstate(over="ignore", invalid="ignore"):
        # As float32 has them, so that a copy which went through it is the same value.
        rounded = ascending if abs(centre) > 1e4 * spread else ascending.astype(np.float32)
        scaled = np.arcsinh(np.clip((ascending - centre) / spread, -1e30, 1e30).astype(np.float32))
    opens = np.append(True, rounded[1:] != rounded[:-1])[: len(rounded)]
    opens[groups.starts] = True
    runs = Groups(np.append(np.flatnonzero(opens), len(opens)))
    of_cell = Groups(np.searchsorted(runs.starts, groups.offsets))
    own, rows = rounded[runs.starts], of_cell.per_row(groups.sizes)
    is_listed = runs.sizes >= np.clip(
        3, _LISTED_SHARE * rows, np.maximum(_SMALL_WINDOW_SHARE * rows, 1)
    )
    listed = np.flatnonzero(is_listed | (own == 0) | are_placeholders(own))
    repeated = {
        "cell": cells[of_cell.ids[listed]],
        "value": rounded[runs.starts[listed]],
        "n": runs.sizes[listed],
    }

    nonzero = ascending != 0
    with_size = groups if nonzero.all() else groups.where(nonzero)
    logs = np.log(np.minimum(np.abs(ascending if nonzero.all() else ascending[nonzero]), 1e300))
    negative = groups.sum(ascending < 0)
    logs = with_size.sort(logs) if negative.any() else logs
    summary = {
        "cell": cells,
        "n": groups.sizes,
        "negative": negative,
        "least": rounded[groups.starts],
        "greatest": rounded[groups.offsets[1:] - 1],
        "low": groups.quantile(ascending, 0.1),
        "high": groups.quantile(ascending, 0.9),
        "top": np.maximum.reduceat(runs.sizes, of_cell.starts) if len(cells) else cells,
        "sized": with_size.sizes,
        "size": _means_between(logs, with_size, (0.25, 0.75))[0],
        "scatter": with_size.quantile(logs, 0.84) / 2 - with_size.quantile(logs, 0.16) / 2,
        **{f"part {at}": own for at, own in enumerate(_means_between(scaled, groups, PARTS))},
    }
    return pl.DataFrame(summary), pl.DataFrame(repeated)


def _means_between(ascending: Floats, groups: Groups, shares: tuple[float, ...]) -> Floats:
    """(part, group). A row on the edge of a part counts in proportion."""
    totals, padded = np.append(0, np.cumsum(ascending, dtype=float)), np.append(ascending, 0)
    places = groups.starts + np.array(shares)[:, None] * groups.sizes
    whole = places.astype(np.int64)
    with np.errstate(invalid="ignore"):
        means = np.diff(totals[whole] + (places - whole) * padded[whole], axis=0) / np.diff(
            places, axis=0
        )
    return means.round(7)  # so that sums over other windows leave no trace


def _of_category(
    rows: pl.DataFrame, sizes: list[str], nulls: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The values that are listed, and the counts of all."""
    n, present = pl.col("n"), rows.filter(pl.col("value").is_not_null())
    counts = present.group_by("cell", "value").len("n")
    counts = counts.with_columns(of=n.sum().over("cell"))
    is_common = n >= pl.max_horizontal(SEGMENT_ROWS, _LISTED_SHARE * pl.col("of"))
    common = counts.filter(is_common | (pl.len().over("cell") <= _FEW_VALUES))
    # With the windows in which they are rare, or they would seem to come and go.
    bulk = common.filter(n >= BULK_SHARE / 2 * pl.col("of")).select("value").unique()
    listed = pl.concat([common.join(bulk, "value", "anti"), counts.join(bulk, "value", "semi")])
    segments = listed.filter(n >= SEGMENT_ROWS).select("cell", "value")
    if 2 * len(segments) < len(counts):
        present = present.join(segments, ["cell", "value"], "semi")
    own = present.group_by("cell", "value").agg(
        *(pl.median(one) for one in sizes),
        *(pl.count(one).alias(f"n of {one}") for one in sizes),
        *(pl.sum(one) for one in nulls),
    )
    return listed.join(own, ["cell", "value"], "left"), counts.drop("of")


def _formats(counts: pl.DataFrame) -> pl.DataFrame:
    """Each cell's rows by letter case, by pattern and by length."""
    text = pl.col("value")
    pattern = text.str.head(200)
    for characters, symbol in ((r"\p{Lu}+", "A"), (r"[\p{Ll}\p{Lo}\p{M}]+", "a"), (r"\d+", "9")):
        pattern = pattern.str.replace_all(characters, symbol)
    length, upper, lower = (
        text.str.len_chars(),
        pl.col("pattern").str.contains("A"),
        pl.col("pattern").str.contains("a"),
    )
    rough = (2 ** length.log(2).floor()).cast(pl.UInt32).clip(_EXACT_LENGTHS)
    aspects = (
        counts.select(text.unique())
        .with_columns(pattern=pattern)
        .with_columns(
            pl.col("pattern").str.head(_LONGEST_PATTERN),
            case=pl.when(upper & lower)
            .then(pl.lit("mixed"))
            .when(upper)
            .then(pl.lit("upper"))
            .when(lower)
            .then(pl.lit("lower")),
            length=pl.when(length < _EXACT_LENGTHS).then(length).otherwise(rough).cast(pl.String),
        )
    )
    rows = counts.with_columns(of=pl.col("n").sum().over("cell")).join(aspects, "value")
    return pl.concat(
        rows.group_by("cell", pl.col(aspect).alias("form"))
        .agg(pl.sum("n"), pl.first("of"), distinct=pl.len(), example=text.min())
        .filter(pl.col("form").is_not_null(), pl.col("n") >= pl.min_horizontal(3, "of"))
        .rename({"form": "value"})
        .with_columns(aspect=pl.lit(aspect))
        for aspect in ("case", "pattern", "length")
    )

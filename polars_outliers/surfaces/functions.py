"""The plain functions, such as `po.knmod`, as editors and type checkers see them.

The methods' classes hold the options and check them. A test keeps these signatures equal to them.
"""
# mypy: disable-error-code="empty-body"

import functools
from collections.abc import Callable
from datetime import date
from typing import Any, Literal, TypeVar, cast

from polars_outliers.columns.roles import Roles
from polars_outliers.detectors.base import Scale, Search
from polars_outliers.detectors.classic import MetricName
from polars_outliers.detectors.conditional import Variant
from polars_outliers.detectors.detect import How
from polars_outliers.detectors.ospca import Solver
from polars_outliers.methods import METHODS, VIEWS
from polars_outliers.options import Columns
from polars_outliers.surfaces.frames import Frame, on_frame
from polars_outliers.surfaces.models import ModelSource, method_call
from polars_outliers.windows.collective.options import Against, Distance, Output
from polars_outliers.windows.monitor import Findings, Kinds
from polars_outliers.windows.options import Direction, Moments, Spans

Function = TypeVar("Function", bound=Callable[..., Any])


def runs_its_method(declared: Function) -> Function:
    """The body of each function below: run the method of the same name on the frame."""

    @functools.wraps(declared)
    def call(frame: Any, /, *columns: Any, **options: Any) -> Any:
        return on_frame(
            frame, *method_call((METHODS | VIEWS)[declared.__name__], *columns, **options)
        )

    return cast(Function, call)


@runs_its_method
def knmod(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None, k: int = 20,
    search: Search = "auto", max_cluster_size: int | None = None, threshold: float | None = None,
    contamination: float | None = None, suffix: str = "", seed: int = 0,
) -> Frame:  # fmt: skip
    """Find lone outliers and small outlying clusters, by cutting a minimum spanning tree.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`, and `outlier_cluster` with
    `outlier_cluster_size`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        k: How many other rows make a neighbourhood. It shrinks to fit a small group.
        search: "exact", "approximate", or "auto", which is exact unless that would take minutes.
        max_cluster_size: The most rows in an outlying cluster; more are a normal population. By
            default the larger of `k` and the square root of the group's rows.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.knmod(payments, ["amount", "items"], group_by="merchant")
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def detect(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None,
    threshold: float | None = None, contamination: float | None = None, suffix: str = "",
    seed: int = 0,
) -> Frame:  # fmt: skip
    """Judge each cell against the rest of its row, and each row as a whole. It needs no options.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`. Scores above 1 are flagged.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, every quantity, category and time.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> strange = po.detect(payments).filter("is_outlier")
    """


@runs_its_method
def cells(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None,
    threshold: float | None = None, contamination: float | None = None, suffix: str = "",
    seed: int = 0, model: ModelSource | None = None,
) -> Frame:  # fmt: skip
    """One row for each wrong cell that `detect` finds, strangest first.

    The columns are `row`, the identifiers, `column`, `value`, `expected`, `cause`, `given` and
    `outlier_score`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, every quantity, category and time.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.
        model: A `detect` model or its path, in place of the options above.

    Example:
        >>> slips = po.cells(payments).filter(cause="scale")
    """


@runs_its_method
def clean(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None,
    threshold: float | None = None, contamination: float | None = None, suffix: str = "",
    seed: int = 0, model: ModelSource | None = None, how: How = "null",
) -> Frame:  # fmt: skip
    """The input without the wrong cells that `cells` reports. Nothing else changes.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, every quantity, category and time.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.
        model: A `detect` model or its path, in place of the options above.
        how: "null" empties the cells, and "drop" leaves out their rows. "expected" repairs a power
            of ten, a sign, a swap or a spelling, and empties the rest.

    Example:
        >>> repaired = po.clean(payments, how="expected")
    """


@runs_its_method
def conditional(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None,
    given: Columns | None = None, categorical: Columns | None = None, variant: Variant = "full",
    components: int | None = None, memory: int = 2000, threshold: float | None = None,
    contamination: float | None = None, suffix: str = "", seed: int = 0,
) -> Frame:  # fmt: skip
    """Find rows whose features are strange for their context. A rare context alone is not.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        given: The context: numeric, temporal or categorical columns.
        categorical: Numeric `given` columns that are codes, not quantities.
        variant: How the mixtures are fitted: "full", "direct" or "split".
        components: The size of the mixtures. By default it follows the number of rows.
        memory: In `Model.update`, the most rows that the past counts as.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.conditional(payments, "amount", given=["merchant", "items"])
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def ospca(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None,
    solver: Solver = "exact", ratio: float = 1.0, clean: float = 0.05, memory: int = 2000,
    threshold: float | None = None, contamination: float | None = None, suffix: str = "",
    seed: int = 0,
) -> Frame:  # fmt: skip
    """Score each row by how far it would turn the first principal direction, and by its distance.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`, and the paper's own `outlier_angle`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        solver: "exact", "power" (iteration), "loo" (leave the row out) or "online".
        ratio: How many times the row is repeated, as a share of the rows.
        clean: The share of the strangest rows that is dropped before the final fit.
        memory: In `Model.update`, the most rows that the past counts as.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.ospca(payments, solver="online")
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def knn(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None, k: int = 20,
    search: Search = "auto", metric: MetricName = "euclidean", threshold: float | None = None,
    contamination: float | None = None, suffix: str = "", seed: int = 0,
) -> Frame:  # fmt: skip
    """Score each row by the distance to its k-th nearest neighbour.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        k: How many other rows make a neighbourhood. It shrinks to fit a small group.
        search: "exact", "approximate", or "auto", which is exact unless that would take minutes.
        metric: "euclidean" or "manhattan".
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.knn(payments, k=5)
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def lof(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None, k: int = 20,
    search: Search = "auto", metric: MetricName = "euclidean", threshold: float | None = None,
    contamination: float | None = None, suffix: str = "", seed: int = 0,
) -> Frame:  # fmt: skip
    """Score each row by its local outlier factor: its neighbours' density over its own.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        k: How many other rows make a neighbourhood. It shrinks to fit a small group.
        search: "exact", "approximate", or "auto", which is exact unless that would take minutes.
        metric: "euclidean" or "manhattan".
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.lof(payments, ["amount", "items"], k=30, metric="manhattan")
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def inflo(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None, k: int = 20,
    search: Search = "auto", metric: MetricName = "euclidean", threshold: float | None = None,
    contamination: float | None = None, suffix: str = "", seed: int = 0,
) -> Frame:  # fmt: skip
    """Like `lof`, but the rows that count this one as a neighbour are compared with it too.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        k: How many other rows make a neighbourhood. It shrinks to fit a small group.
        search: "exact", "approximate", or "auto", which is exact unless that would take minutes.
        metric: "euclidean" or "manhattan".
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.inflo(payments, group_by="merchant")
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def cof(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    scale: Scale = "robust", roles: Roles | None = None, top: int | None = None, k: int = 20,
    search: Search = "auto", metric: MetricName = "euclidean", threshold: float | None = None,
    contamination: float | None = None, suffix: str = "", seed: int = 0,
) -> Frame:  # fmt: skip
    """Like `lof`, but by the cost of chaining through the neighbours: good for curves.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, the quantities: see `roles`.
        group_by: Key columns. Each group is judged on its own.
        scale: How features are put on one scale: "robust", "standard", "log" or "none".
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        top: Flag this many of the strangest rows, instead of using the default cut.
        k: How many other rows make a neighbourhood. It shrinks to fit a small group.
        search: "exact", "approximate", or "auto", which is exact unless that would take minutes.
        metric: "euclidean" or "manhattan".
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.
        seed: Seeds every sample.

    Example:
        >>> scored = po.cof(payments, ["amount", "items"])
        >>> strange = scored.filter("is_outlier")
    """


@runs_its_method
def collective(
    frame: Frame, /, value: Columns | None = None, *, group_by: Columns | None = None,
    time: str | None = None, every: str | None = None, start: date | str | None = None,
    end: date | str | None = None, time_zone: str | None = None, against: Against = "auto",
    distance: Distance = "hellinger", k: int = 40, bins: int = 12, min_rows: int = 5,
    volume: bool = True, reverse_filter: bool = True, search: Search | Literal["bbf"] = "auto",
    max_backtracks: int = 105, output: Output = "windows", direction: Direction = "both",
    min_change: float = 0.0, exclude: Spans = None, holidays: str | None = None,
    accept: Moments = None, threshold: float | None = None, contamination: float | None = None,
    suffix: str = "",
) -> Frame:  # fmt: skip
    """Find the groups and time windows whose rows, taken together, look wrong.

    Returns one row per group and window: the keys, `window_start`, `n_rows`, `outlier_score`,
    `is_outlier` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        value: Numeric or categorical columns. The time column stands for timing within a window.
        group_by: Key columns. Each group is judged on its own.
        time: A Date or Datetime column. Without it, each group is one collection.
        every: The length of a window, as a Polars duration such as "1d".
        start: When the data should begin. By default, when it does.
        end: When the data should end, so that a feed that stopped shows as empty windows.
        time_zone: The zone in which windows are cut. By default, the column's.
        against: Compare with the group's "history", its "peers" in the same window, or "all"
            windows. "auto" is history where a group has enough, and all otherwise.
        distance: The statistical distance between distributions.
        k: How many similar windows make up a window's usual distribution.
        bins: About how many bins a numeric column gets.
        min_rows: The fewest rows whose distribution is judged.
        volume: Whether the row count is evidence too.
        reverse_filter: Whether to judge again without the windows that no normal one is near.
        search: "exact", "approximate" (best-bin-first, also named "bbf") or "auto".
        max_backtracks: How many more leaves an approximate search visits after its first.
        output: "windows", or "rows" for the input rows with their window's verdict.
        direction: Flag a row count only if it is too high ("up") or too low ("down").
        min_change: A relative change in the row count too small to matter, such as 0.1.
        exclude: Dates and [first, last] pairs that are neither judged nor learned from.
        holidays: A country code such as "GB", whose holidays are not judged for count or shape.
        accept: Dates from which a change is the new normal.
        threshold: Flag scores above this, instead of using the default cut.
        contamination: Flag this share, instead of using the default cut.
        suffix: Appended to the names of the result columns.

    Example:
        >>> days = po.collective(payments, "amount", group_by="merchant", time="ts", every="1d")
        >>> strange = days.filter("is_outlier")
    """


@runs_its_method
def series(
    frame: Frame, /, value: Columns | None = None, *, group_by: Columns | None = None,
    time: str | None = None, every: str | None = None, time_zone: str | None = None,
    direction: Direction = "both", min_change: float = 0.0, exclude: Spans = None,
    holidays: str | None = None, accept: Moments = None, threshold: float | None = None,
    contamination: float | None = None, suffix: str = "",
) -> Frame:  # fmt: skip
    """Judge each point of a metric against the earlier ones, allowing for trend and rhythms.

    Adds `outlier_score`, `is_outlier` and `outlier_reason`, and the band: `outlier_expected`,
    `outlier_low` and `outlier_high`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        value: The numeric column.
        group_by: Key columns. Each group is a series.
        time: A Date or Datetime column, or whole numbers that count steps.
        every: The spacing, such as "1d". By default, that of each series' first points.
        time_zone: The zone whose hours and days have the rhythm. By default, the column's.
        direction: Flag only what is too high ("up") or too low ("down").
        min_change: A relative change too small to matter, such as 0.1.
        exclude: Dates and [first, last] pairs that are neither judged nor learned from.
        holidays: A country code such as "GB", whose holidays are treated likewise.
        accept: Dates from which a change is the new normal.
        threshold: Flag scores above this. The default band's edge scores 1.
        contamination: Not supported, since it would depend on later points.
        suffix: Appended to the names of the result columns.

    Example:
        >>> import polars as pl
        >>> daily = payments.group_by(day=pl.col("ts").dt.date()).agg(pl.sum("amount"))
        >>> strange = po.series(daily, "amount", time="day").filter("is_outlier")
    """


@runs_its_method
def monitor(
    frame: Frame, /, features: Columns | None = None, *, group_by: Columns | None = None,
    time: str | None = None, every: str | None = None, start: date | str | None = None,
    end: date | str | None = None, time_zone: str | None = None, roles: Roles | None = None,
    kinds: Kinds = None, direction: Direction = "both", min_change: float = 0.0,
    exclude: Spans = None, holidays: str | None = None, accept: Moments = None,
    output: Findings = "findings", threshold: float | None = None,
    contamination: float | None = None, suffix: str = "",
) -> Frame:  # fmt: skip
    """Watch every column of a feed, and judge each window against the earlier ones.

    Returns one row per finding: the keys, `window_start`, `kind`, `column`, `segment`, `observed`,
    `expected`, `since`, `outlier_score` and `outlier_reason`.

    Args:
        frame: A Polars DataFrame or LazyFrame, or a Spark DataFrame.
        features: Names or selectors. By default, every column.
        group_by: Key columns. Each group is a feed of its own.
        time: A Date or Datetime column.
        every: The length of a window, as a Polars duration such as "1d".
        start: Earlier rows are ignored.
        end: When the data should end, so that a feed that stopped shows as empty windows.
        time_zone: The zone in which windows are cut. By default, the column's.
        roles: Roles in place of the inferred ones, as in `{"zip": "category"}`.
        kinds: The kinds of finding to report, such as "volume" and "nulls". By default, all.
        direction: Report a volume, scale or distribution only if it moved "up", or "down".
        min_change: A relative change of those too small to matter, such as 0.1.
        exclude: Dates and [first, last] pairs that are neither judged nor learned from.
        holidays: A country code such as "GB", whose holidays are not judged for volume or shape.
        accept: Dates from which a change is the new normal.
        output: "findings", or "metrics" for every measurement with its band.
        threshold: Report scores above this. The default band's edge scores 1.
        contamination: Not supported, since it would depend on later windows.
        suffix: Appended to the names of the result columns.

    Example:
        >>> findings = po.monitor(payments, time="ts", every="1d")
    """

"""`cells` and `clean` bound to a schema."""

from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from polars_outliers.bound import Edits, Source
from polars_outliers.columns.names import Schema
from polars_outliers.columns.roles import identifies
from polars_outliers.detectors.detect import Cells
from polars_outliers.rows import reasons
from polars_outliers.rows.bound import BoundRows
from polars_outliers.rows.features import Feature
from polars_outliers.rows.fitted import FittedRows
from polars_outliers.rows.wrong_cells import WrongCells
from polars_outliers.runtime.arrays import Ints


class BoundCells(BoundRows):
    unit = "cell"

    def __init__(self, method: Cells, schema: Schema, fitted: FittedRows | None) -> None:
        super().__init__(method, schema, fitted)
        self.carried = [name for name in schema if identifies(name, (method.roles or {}).get(name))]

    def run(self, source: Source) -> pl.DataFrame:
        frame = source.collect() if not isinstance(source, pl.DataFrame) else source
        rows, added = self.located(frame)
        carried = [frame[name].alias("").gather(rows).alias(name) for name in self.carried]
        return pl.DataFrame([added.to_series(), *carried, *added[:, 1:]])

    @property
    def result_schema(self) -> dict[str, pl.DataType]:
        return dict([next(iter(self.added.items()))]) | super().result_schema

    def located(self, source: Source) -> tuple[Ints, pl.DataFrame]:
        parts = [pl.DataFrame(schema=self.added)]
        with self._running(source) as done:
            for features, cells, rows, _ in done.found():
                values = np.full(len(cells.rows), None)
                for place in np.unique(cells.features).tolist():
                    own = cells.features == place
                    values[own] = features[place].exact_text(cells.rows[own]).to_list()
                names = np.array([one.name for one in features], object)[cells.features]
                places = rows[cells.rows]
                texts = (
                    names,
                    values,
                    reasons.shown(features, cells)[1],
                    cells.causes,
                    cells.given,
                )
                columns = [places, *(part.tolist() for part in texts), done.results.scores[places]]
                parts.append(pl.DataFrame(columns, self.added, orient="col"))
        found = pl.concat(parts).sort(
            pl.nth(-1), pl.nth(0), descending=[True, False], maintain_order=True
        )
        return found.to_series().to_numpy(), found


class BoundClean(BoundRows):
    def __init__(self, method: Cells, schema: Schema, fitted: FittedRows | None) -> None:
        super().__init__(method, schema, fitted)
        self.carried = list(schema)

    def run(self, source: Source) -> pl.DataFrame:
        frame = source.collect() if not isinstance(source, pl.DataFrame) else source
        dropped, cells = self.edits(frame)
        frame = frame.clone()
        for name, (rows, values) in cells.items():
            places = np.arange(len(frame))
            places[rows] = len(frame) + np.arange(len(rows))
            column = pl.concat([frame[name].alias(""), values]).gather(places)
            frame.replace_column(frame.get_column_index(name), column.alias(name))
        return frame[np.setdiff1d(np.arange(len(frame)), dropped)] if len(dropped) else frame

    def edits(self, source: Source) -> Edits:
        changes: dict[str, list[tuple[Ints, pl.Series]]] = {}
        with self._running(source) as done:
            if self.method.how == "drop":
                return Edits(np.flatnonzero(done.results.clusters >= 0), {})
            for features, cells, rows, _ in done.found():
                for place in np.unique(cells.features).tolist():
                    feature, own = features[place], cells.take(cells.features == place)
                    dtype = self.schema[feature.name]
                    repaired = (
                        _repaired(feature, features, own)
                        if self.method.how == "expected"
                        else [None] * len(own.rows)
                    )
                    changes.setdefault(feature.name, []).append(
                        (rows[own.rows], _as_type(repaired, dtype))
                    )
        cells_by_name = {name: zip(*parts, strict=True) for name, parts in changes.items()}
        return Edits(
            np.empty(0, np.int64),
            {
                name: (np.concatenate(rows), pl.concat(values))
                for name, (rows, values) in cells_by_name.items()
            },
        )


def _repaired(feature: Feature, features: list[Feature], cells: WrongCells) -> list[Any]:
    """In decimal, so that 31.8 becomes 3.18 exactly. None where the right value is not known."""
    repaired: list[Any] = [None] * len(cells.rows)
    for place, (row, _, expected, cause, power, partner, _) in enumerate(zip(*cells, strict=True)):
        if cause == "spelling":
            repaired[place] = feature.coding.levels[int(expected)]
        elif cause in ("sign", "scale", "swap"):
            column = (features[partner] if cause == "swap" else feature).column[
                int(row) : int(row) + 1
            ]
            value = Decimal(
                (column.to_physical() if column.dtype.is_temporal() else column).cast(pl.String)[0]
            )
            repaired[place] = -value if cause == "sign" else value.scaleb(-int(power))
    return repaired


def _as_type(values: list[Any], dtype: pl.DataType) -> pl.Series:
    """Null for a value that the type cannot hold."""
    is_whole = dtype.is_integer() or dtype.is_temporal()
    layout = ".0f" if is_whole else "f"
    texts = [format(value, layout) if isinstance(value, Decimal) else value for value in values]
    column = pl.Series(texts, dtype=pl.String)
    if column.null_count() == len(column):
        return pl.Series(dtype=dtype).clear(len(column))
    return (column.cast(pl.Int64, strict=False) if dtype.is_temporal() else column).cast(
        dtype, strict=False
    )

"""One call of a table function: it takes in the judged columns, and hands out the results."""

import re
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from hashlib import md5
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa

from polars_outliers.bound import Bound, Scope, Source, known_text, naming
from polars_outliers.columns.results import refuse_taken_names
from polars_outliers.errors import ColumnError
from polars_outliers.methods import VIEWS, bind
from polars_outliers.options import Method
from polars_outliers.surfaces.models import method_call, scoring_call
from polars_outliers.surfaces.sql_blocks import Blocks
from polars_outliers.surfaces.sql_macros import (
    IS_KEPT,
    PLACES,
    ROW_NUMBER,
    VALUES,
    candidate_types,
    returned_columns,
)
from polars_outliers.surfaces.sql_models import columns_of, load_model
from polars_outliers.surfaces.sql_parts import Column, SqlParts
from polars_outliers.surfaces.sql_text import find_name, identifier
from polars_outliers.surfaces.sql_types import as_literal, castable, to_series
from polars_outliers.windows.reading import aggregate

_LABEL_OPTIONS = ("group_by", "categorical")
_SHARE_OF_MEMORY = 8  # the part of memory_limit that blocks may take beside DuckDB's own


class Call:
    def __init__(
        self, kind: type[Method] | None, header: pa.StructScalar, options: dict[str, Any]
    ) -> None:
        """With no `kind`, it scores with a saved model. `header` is the macro's `_header`."""
        lists = zip(header["names"].as_py(), header["types"].as_py(), strict=True)
        self._kind, self._types = kind, {name: text.removesuffix("[]") for name, text in lists}
        names = list(self._types)[1:]
        if any(identifier(name).startswith(ROW_NUMBER) for name in names):
            raise ColumnError(f"Names that start with {ROW_NUMBER!r} are reserved. Rename it.")
        options = _in_python(kind, options, names)
        method, self._model = (
            method_call(kind, **options) if kind else scoring_call(options.pop("model"), **options)
        )

        # SQL names ignore case, so the columns take the spelling that the model uses, and
        # a call takes the table's.
        self._in_table = in_table = {
            name: find_name(name, names) for name in columns_of(method, method.column_options)
        }
        self._keys = {name: in_table[name] for name in columns_of(method, ["group_by"])}
        self._in_model = {spelled: name for name, spelled in in_table.items() if self._model}
        self._parts = self._empty_parts(method, header)
        self._equal_pairs = _equal_pairs(header["text"], self._parts.columns)
        if not self._model:
            given = [option for option in method.column_options if getattr(method, option)]
            spelled = {o: [in_table[name] for name in columns_of(method, [o])] for o in given}
            method = naming(method, spelled)
        self._method, self._bound = method, self._bind(method)
        refuse_taken_names(map(identifier, self._bound.carried), map(identifier, self._bound.added))
        if not method.per_row and kind not in VIEWS.values():
            _refuse_loose_keys(self._keys, names)
        self.blocks, self.reads = self._parts.blocks, list(self._parts.columns)
        # Each of DuckDB's threads asks for the rows of one block after another.
        self._results = lru_cache(header["threads"].as_py() + 2)(lambda _: _Once())
        self._score: Callable[[int], pl.DataFrame]

    def close(self) -> None:
        self.blocks.close()
        vars(self).clear()  # the results refer to this call, and must not wait for the collector

    def judge_rows(self) -> None:
        """Once all rows are in: do whatever `results` cannot do block by block."""
        bound, parts, height = self._finish(), self._parts, self.blocks.height
        if self._kind in VIEWS.values() or bound.scope is Scope.GROUP:
            table = self._whole_table()
            is_view = self._kind in VIEWS.values()
            whole = _edits(bound, table, self._in_table) if is_view else bound.run(table)
            self._score = lambda block: whole.slice(block * height, height)
        else:
            scorer = bound.scorer(parts if bound.scope is Scope.ROW else parts.source())
            self._score = lambda block: scorer(parts.block(block))

    def results(self, block: int) -> pa.StructArray:
        return self._results(block).get(self._packed, block)

    def result_table(self) -> pl.DataFrame:
        """Once all rows are in: a result that does not go row by row."""
        bound = self._finish()
        if self._kind in VIEWS.values():
            rows, cells = bound.located(self._whole_table())  # type: ignore[misc]
            return self._plainly_named(cells).hstack([pl.Series(PLACES, rows, pl.Int64) + 1])
        result = bound.run(source := self._parts.source())
        carried = {key: self._keys.get(key, key) for key in bound.carried}
        places = _rows_with_keys(result, source, carried, self._types)
        self.blocks.close()
        return places.hstack(self._plainly_named(result[:, len(bound.carried) :]))

    def _empty_parts(self, method: Method, header: pa.StructScalar) -> SqlParts:
        labels = [self._in_table[name] for name in columns_of(method, _LABEL_OPTIONS)]
        roles = getattr(method, "roles", None) or ()
        named = {ROW_NUMBER, *self._in_table.values(), *(() if self._model else roles)}
        by_default = getattr(method, "features", ()) is None
        columns, sampled = {}, []
        for name, values in header["opening"].items():
            sql_type = self._types[name]
            opening = values.values if values.is_valid else pa.nulls(0, values.type.value_type)
            column = Column(self._in_model.get(name, name), sql_type, name in labels, opening)
            if name in named or (by_default and re.fullmatch(candidate_types(method), sql_type)):
                columns[name] = column
            elif by_default and sql_type == "VARCHAR":  # to tell whether it holds numbers
                sampled.append(column)
        room = (header["memory_limit"].as_py() or sys.maxsize) // _SHARE_OF_MEMORY
        return SqlParts(Blocks(len(columns), room, header["folder"].as_py()), columns, sampled)

    def _bind(self, method: Method) -> Bound:
        names = (self._in_model.get(name, name) for name in self._types)
        schema = dict.fromkeys(names, pl.Null()) | self._parts.collect_schema()
        del schema[ROW_NUMBER]
        return bind(method, schema, self._model)

    def _finish(self) -> Bound:
        schema = self._parts.collect_schema()
        self._parts.finish(self._equal_pairs, known_text(self._model))
        return self._bound if schema == self._parts.collect_schema() else self._bind(self._method)

    def _whole_table(self) -> pl.DataFrame:
        table = self._parts.collect().drop(ROW_NUMBER)
        self.blocks.close()
        return table

    def _packed(self, block: int) -> pa.StructArray:
        results, kinds = self._plainly_named(self._score(block)), returned_columns(self._kind, True)
        nothing = pl.Series(dtype=pl.Null).clear(len(results))
        columns = (results.get_column(name, default=nothing).cast(kinds[name]) for name in kinds)
        return pa.StructArray.from_arrays([one.rechunk().to_arrow() for one in columns], [*kinds])

    def _plainly_named(self, results: pl.DataFrame) -> pl.DataFrame:
        suffix = self._method.suffix
        return pl.DataFrame(
            column if column.name in (VALUES, IS_KEPT) else column.alias(name.removesuffix(suffix))
            for name, column in zip(results.columns, results, strict=True)
        )


class _Once:
    """A value that one thread computes while the others wait."""

    def __init__(self) -> None:
        self._lock, self._value = threading.Lock(), None

    def get(self, compute: Callable[[int], Any], argument: int) -> Any:
        with self._lock:
            if self._value is None:
                self._value = compute(argument)
            return self._value


def _in_python(
    kind: type[Method] | None, options: dict[str, Any], names: list[str]
) -> dict[str, Any]:
    options = {
        name: float(value) if isinstance(value, Decimal) else value
        for name, value in options.items()
    }
    if isinstance(roles := options.get("roles"), dict | list):  # a STRUCT, or the pairs of a MAP
        with suppress(TypeError, ValueError):
            options["roles"] = {find_name(name, names): role for name, role in dict(roles).items()}
    if options.get("model") is not None or not kind:
        options["model"] = load_model(options["model"])
    return options


def _equal_pairs(texts: pa.StructScalar, names: Iterable[str]) -> dict[str, pl.DataFrame]:
    found = {}
    for text in texts.values():
        name, pairs = text["name"].as_py(), text["equal_pairs"]
        if name in names and pairs.is_valid and len(pairs):
            found[name] = pl.DataFrame(
                {str(at): to_series(pairs.values.field(at)) for at in (0, 1)}
            )
    return found


def _edits(bound: Bound, table: pl.DataFrame, in_table: dict[str, str]) -> pl.DataFrame:
    """For each row, whether it is kept, and what changes in it."""
    dropped, cells = bound.edits(table)
    is_kept = np.ones(len(table), bool)
    is_kept[dropped] = False
    changes = pl.Series(VALUES, dtype=pl.String).clear(len(table))
    if cells:
        pairs = pl.concat(
            pl.DataFrame({"row": rows, _key(in_table.get(name, name)): as_literal(values)}).select(
                "row",
                pair=pl.struct(pl.nth(1))
                .struct.json_encode()
                .str.strip_prefix("{")
                .str.strip_suffix("}"),
            )
            for name, (rows, values) in cells.items()
        )
        by_row = pairs.group_by("row").agg(pl.col("pair").str.join(","))
        changes.scatter(by_row["row"], "{" + by_row["pair"] + "}")
    return pl.DataFrame([changes, pl.Series(IS_KEPT, is_kept)])


def _key(name: str) -> str:
    """A hash, since a JSON path would read some characters of a name as syntax."""
    return md5(name.encode(), usedforsecurity=False).hexdigest()


def _refuse_loose_keys(keys: dict[str, str], names: Iterable[str]) -> None:
    """The macro cannot pick out a loosely spelled key while another key has two matches."""
    loose = [key for key, name in keys.items() if identifier(key) != identifier(name)]
    if loose and any(find_name(name, keys) in keys for name in {*names} - {*keys.values()}):
        raise ColumnError(
            f"group_by names {loose[0]!r}. Spell it {keys[loose[0]]!r}, as the table does."
        )


def _rows_with_keys(
    windows: pl.DataFrame, source: Source, keys: dict[str, str], types: dict[str, str]
) -> pl.DataFrame:
    """For each window, an input row that has its keys; and the keys as text, in case none has."""
    if not keys:
        return pl.zeros(len(windows), pl.Int64, eager=True).to_frame(PLACES)
    first_rows = partial(_first_rows, list(keys))
    members = aggregate(source, first_rows, first_rows).rename({ROW_NUMBER: PLACES})
    rows = windows.join(members, cs.by_name(*keys), "left", nulls_equal=True, maintain_order="left")
    if not rows[PLACES].has_nulls():
        return rows.select(PLACES)
    named = {_key(name): castable(rows[key], types[name]) for key, name in keys.items()}
    text = pl.DataFrame(named).to_struct().struct.json_encode()
    values = pl.when(rows[PLACES].is_null()).then(text)
    return rows.select(pl.col(PLACES).fill_null(0), values.alias(VALUES))


def _first_rows(keys: list[str], rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.group_by(cs.by_name(*keys)).agg(pl.min(ROW_NUMBER))

"""A rule as a pandera `Check`, whose failure cases carry their reasons."""

from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import pandera.polars as pa
import polars as pl
from pandera.api.base.checks import CheckResult
from pandera.api.dataframe.model_components import DATAFRAME_CHECK_KEY, CheckInfo
from pandera.constants import CHECK_OUTPUT_KEY
from pandera.errors import SchemaError, SchemaErrorReason

from polars_outliers.checks.judging import bind_rule, judge
from polars_outliers.checks.outcome import Outcome, Status, set_aside
from polars_outliers.checks.rule import Rule
from polars_outliers.columns.values import fits_python, time_text, to_rows
from polars_outliers.errors import cause_of

_ROW, _PLACE = "row_number", "__po_row"
_EXAMPLES = 5  # as many as pandera's Polars back end shows
_examples: ContextVar[str] = ContextVar("examples", default="")


class OutlierCheck(pa.Check):
    def __init__(self, rule: Rule, raise_warning: bool) -> None:
        def no_outliers(data: pa.PolarsData) -> pl.LazyFrame:
            return self(data.lazyframe).check_output.collect().lazy()

        super().__init__(
            no_outliers,
            error=f"{rule}, {rule.tolerance} allowed",
            raise_warning=raise_warning,
            ignore_na=False,
        )
        self._rule = rule

    def __reduce__(self) -> tuple[Any, ...]:
        return OutlierCheck, (self._rule, self.raise_warning)

    def __get__(self, *_: object) -> Self:
        return self  # a `DataFrameModel` takes anything else in its body for a field

    def __getattr__(self, name: str) -> CheckInfo:
        if name == DATAFRAME_CHECK_KEY:
            return _InModel(self)
        raise AttributeError(name)

    def __format__(self, _: str) -> str:
        """The Narwhals back end's whole message is the check, formatted right after it ran."""
        examples = _examples.get()
        _examples.set("")
        return str(self) + examples

    def __call__(self, check_obj: Any, column: str | None = None) -> CheckResult:
        in_narwhals = hasattr(check_obj, "to_native")
        rows = (check_obj.to_native() if in_narwhals else check_obj).lazy()
        valid, cases, rowless = self._failures(rows)
        if rowless:
            cases = pl.concat([cases, pl.DataFrame({"outlier_reason": rowless})], how="diagonal")
        passed = pl.LazyFrame({CHECK_OUTPUT_KEY: [cases.is_empty()]})
        if in_narwhals:
            import narwhals.stable.v1 as nw

            examples = f" with failure case examples {cases.head(_EXAMPLES).rows(named=True)}"
            _examples.set(examples * bool(len(cases)))
            output = self._narwhals_output(rows, rowless)
            return CheckResult(output, nw.from_native(passed), check_obj, nw.from_native(cases))
        output = self._polars_output(valid, rowless)
        return CheckResult(output, passed, check_obj, cases.lazy())

    def _failures(self, rows: pl.LazyFrame) -> tuple[pl.Series, pl.DataFrame, list[str]]:
        """Which rows are valid, a case for each other row, and failures that have no row."""
        valid, cases = pl.Series(dtype=pl.Boolean), pl.DataFrame()
        try:
            valid = pl.repeat(True, rows.select(pl.len()).collect().item(), eager=True)
            bound = bind_rule(self._rule, rows.collect_schema())
            outcome = judge(self._rule, bound, rows.with_row_index(_PLACE))
            if outcome.status is Status.FAILED:
                offending = outcome.offending.sort(_PLACE).collect()
                valid, cases = valid.scatter(offending[_PLACE], False), _cases(offending)
            return valid, cases, self._rowless_failures(outcome)
        except (Exception, pl.exceptions.PanicException) as error:
            # Raised, it would be swallowed by `drop_invalid_rows`.
            return valid, cases, [f"{Status.ERROR}: {cause_of(error)}"]

    def _rowless_failures(self, outcome: Outcome) -> list[str]:
        if outcome.status is Status.NOT_EVALUATED:
            return [f"{outcome.status}: {outcome.message}"]
        if outcome.status is Status.PASSED or "n_rows" not in outcome.added:
            return []
        has_no_rows = pl.col("n_rows") == 0
        is_lost = pl.col("kind") == "lost_value" if "kind" in outcome.added else False
        empty = outcome.findings.filter(has_no_rows | is_lost)
        return [
            f"{', '.join(str(key) for key in keys if key is not None)}: {reason}"
            for *keys, reason in to_rows(empty[[*outcome.identity, "outlier_reason"]])
        ]

    def _polars_output(self, valid: pl.Series, rowless: list[str]) -> Any:
        if not rowless:
            return valid.to_frame(CHECK_OUTPUT_KEY).lazy()
        refuse = self._refuse_to_drop

        class Undroppable(pl.DataFrame):
            def to_series(self, index: int = 0) -> NoReturn:
                refuse(rowless, self)

        valid = valid.extend_constant(False, len(rowless))  # one failed entry for each case
        return SimpleNamespace(collect=lambda: Undroppable({CHECK_OUTPUT_KEY: valid}))

    def _narwhals_output(self, rows: pl.LazyFrame, rowless: list[str]) -> Any:
        """This back end drops rows only by an expression, which runs whenever the query does."""
        import narwhals.stable.v1 as nw

        refuse = self._refuse_to_drop

        class Undroppable(nw.Expr):
            def alias(self, name: str) -> NoReturn:
                refuse(rowless, self)

        def judge_again(batch: Any) -> Any:  # the rows may come in another order
            valid, _, reasons = self._failures(batch.alias("").struct.unnest().lazy())
            return refuse(reasons) if reasons else valid

        if rowless:
            return Undroppable()
        objects = [name for name, dtype in rows.collect_schema().items() if dtype.is_object()]
        row = nw.struct(nw.exclude(objects) if objects else nw.all())
        return row.map_batches(judge_again, nw.Boolean())

    def _refuse_to_drop(self, reasons: list[str], output: Any = None) -> NoReturn:
        """`drop_invalid_rows` would pass a failure that no row is to blame for.

        pandera swallows a check's exceptions, so the output raises this when it is used as a mask.
        """
        message = f"{self.error}: {'; '.join(reasons[:_EXAMPLES])}"
        raise SchemaError(  # type: ignore[no-untyped-call]
            pa.DataFrameSchema(checks=self),
            None,
            message,
            failure_cases=message,
            check=self,
            check_output=output,
            reason_code=SchemaErrorReason.DATAFRAME_CHECK,
        )


def _cases(offending: pl.DataFrame) -> pl.DataFrame:
    """pandera reports a row by way of Python, Arrow and JSON. What cannot pass them is text."""
    offending = offending.rename(set_aside(offending.columns, [_ROW]) | {_PLACE: _ROW})
    columns = []
    for name in dict.fromkeys([_ROW, "outlier_reason", *offending.columns]):
        column, dtype = offending[name], offending[name].dtype
        if dtype.is_temporal() and not fits_python(column).all():
            column = time_text(column)
        elif dtype in (pl.Int128, pl.UInt128):
            column = column.cast(pl.String)
        left_out = dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object | pl.BaseExtension)
        if name != "is_outlier" and not left_out:
            columns.append(column.alias(name))
    return pl.DataFrame(columns)


class _InModel(CheckInfo):
    def __init__(self, check: OutlierCheck) -> None:
        self._check = check

    def to_check(self, model_cls: type) -> pa.Check:
        return self._check

"""A rule as a pandera `Check`, whose failure cases carry their reasons."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import pandera.polars as pa
import polars as pl
import polars.selectors as cs
from pandera.api.base.checks import CheckResult
from pandera.api.dataframe.model_components import DATAFRAME_CHECK_KEY, CheckInfo
from pandera.constants import CHECK_OUTPUT_KEY
from pandera.errors import SchemaError, SchemaErrorReason

from polars_outliers.checks.judging import judge
from polars_outliers.checks.outcome import Outcome, Status
from polars_outliers.checks.rule import Rule
from polars_outliers.errors import OutliersError
from polars_outliers.table.columns import expand

_ROW, _PLACE = "row_number", "__po_row"
_NOT_FOR_JSON = cs.binary() | cs.object() | cs.nested()  # as which pandera reports a row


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

    def __call__(self, check_obj: Any, column: str | None = None) -> CheckResult:
        rows = check_obj.lazy()
        try:
            outcome = judge(self._rule_for(rows.collect_schema()), rows.with_row_index(_PLACE))
        except OutliersError as error:
            outcome = Outcome(Status.ERROR, str(error))
        valid = pl.repeat(True, rows.select(pl.len()).collect().item(), eager=True)
        cases = pl.DataFrame()
        if outcome.status is Status.FAILED:
            offending = outcome.offending.sort(_PLACE).collect()
            valid = valid.scatter(offending[_PLACE], False)
            first = [_PLACE, "outlier_reason"]
            cases = offending.select(
                *first, ~(cs.by_name(*first, _ROW, "is_outlier", require_all=False) | _NOT_FOR_JSON)
            )
            cases = cases.rename({_PLACE: _ROW})
        output: Any = valid.to_frame(CHECK_OUTPUT_KEY).lazy()
        if rowless := self._rowless_failures(outcome):
            cases = pl.concat([cases, pl.DataFrame({"outlier_reason": rowless})], how="diagonal")
            # pandera wants one failed entry for each case.
            output = self._undroppable(valid.extend_constant(False, len(rowless)), rowless)
        passed = pl.LazyFrame({CHECK_OUTPUT_KEY: [outcome.status is Status.PASSED]})
        return CheckResult(output, passed, check_obj, cases.lazy())

    def _rule_for(self, schema: pl.Schema) -> Rule:
        """Selectors are settled before the row number joins the columns."""
        detector = self._rule.detector
        names: dict[str, Any] = {
            option: expand(schema, getattr(detector, option), option)
            for option in detector.column_options
        }
        names.pop("time", None)
        return replace(self._rule, detector=replace(detector, **names))

    def _rowless_failures(self, outcome: Outcome) -> list[str]:
        if outcome.status in (Status.NOT_EVALUATED, Status.ERROR):
            return [f"{outcome.status}: {outcome.message}"]
        if outcome.status is Status.PASSED or not self._rule.counts_windows:
            return []
        empty = outcome.findings.filter(pl.col("n_rows") == 0)
        return [
            f"{', '.join(str(key) for key in keys if key is not None)}: {reason}"
            for *keys, reason in empty[[*outcome.identity, "outlier_reason"]].iter_rows()
        ]

    def _undroppable(self, valid: pl.Series, reasons: list[str]) -> SimpleNamespace:
        """`drop_invalid_rows` would pass a failure that no row is to blame for.

        pandera swallows a check's exceptions, so this output raises when it is used as a mask.
        """
        check, message = self, f"{self.error}: {'; '.join(reasons[:5])}"

        class Output(pl.DataFrame):
            def to_series(self, index: int = 0) -> NoReturn:
                raise SchemaError(  # type: ignore[no-untyped-call]
                    pa.DataFrameSchema(checks=check),
                    None,
                    message,
                    failure_cases=message,
                    check=check,
                    check_output=self,
                    reason_code=SchemaErrorReason.DATAFRAME_CHECK,
                )

        return SimpleNamespace(collect=lambda: Output({CHECK_OUTPUT_KEY: valid}))


class _InModel(CheckInfo):
    def __init__(self, check: OutlierCheck) -> None:
        self._check = check

    def to_check(self, model_cls: type) -> pa.Check:
        return self._check

"""Conditional anomaly detection, after Song, Wu, Jermaine and Ranka (2007)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import polars as pl

from polars_outliers.columns.names import Schema, expand
from polars_outliers.columns.roles import is_text
from polars_outliers.detectors.base import StreamingDetector
from polars_outliers.errors import OptionError
from polars_outliers.limits import MAX_COMPONENTS, MAX_CONDITIONAL_COLUMNS
from polars_outliers.options import Columns, require_choice, require_count

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

Variant = Literal["full", "direct", "split"]


@dataclass(frozen=True, kw_only=True)
class Conditional(StreamingDetector):
    name = "conditional"
    scores_members_as_new = True
    most_columns = MAX_CONDITIONAL_COLUMNS
    column_options = ("features", "group_by", "given", "categorical")

    given: Columns | None = None
    categorical: Columns | None = None
    variant: Variant = "full"
    components: int | None = None
    memory: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("variant", self.variant, Variant)
        require_count("memory", self.memory, least=10)
        if self.components is not None:
            require_count("components", self.components, least=1, limit=MAX_COMPONENTS)

    def context(self, schema: Schema, keys: list[str]) -> tuple[list[str], list[str]]:
        codes = expand(schema, self.categorical, "categorical")
        given = sorted({*expand(schema, self.given, "given"), *codes} - set(keys))
        if not given:
            raise OptionError("conditional needs the context, as in given=['category', 'hour'].")
        codes = [n for n in given if n in codes or is_text(schema[n]) or schema[n] == pl.Boolean]
        return [name for name in given if name not in codes], codes

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.conditional.scoring import own_scores

        return own_scores(points, self.variant, self.components, self.seed)

    def score_new(self, state: "State", new: "Points") -> "Scores":
        from polars_outliers.detectors.conditional.scoring import new_scores

        return new_scores(state, new, self.variant)

    def expect(self, state: "State", new: "Points") -> "Floats":
        from polars_outliers.detectors.conditional.scoring import expected_values

        return expected_values(state, new, self.variant)

    def learn(self, state: "State", new: "Points") -> "State":
        from polars_outliers.detectors.conditional.scoring import advance

        return advance(state, new, self.variant, self.memory)

"""Conditional anomaly detection, after Song, Wu, Jermaine and Ranka (2007)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from polars_outliers.detectors.base import Columns, StreamingDetector, require_choice, require_count
from polars_outliers.limits import MAX_COMPONENTS

if TYPE_CHECKING:
    from polars_outliers.detectors.points import Points, Scores, State
    from polars_outliers.runtime.arrays import Floats

Variant = Literal["full", "direct", "split"]


@dataclass(frozen=True, kw_only=True)
class Conditional(StreamingDetector):
    """Find rows whose features are strange for their context. A rare context alone is not.

    Args:
    given: The context: numeric, temporal or categorical columns.
    categorical: Numeric `given` columns that are codes, not quantities.
    variant: How the mixtures are fitted: "full", "direct" or "split".
    components: The size of the mixtures. By default it follows the number of rows.
    memory: In `model.update`, the most rows that the past counts as.
    """

    name = "conditional"
    caution = 1.25
    scores_members_as_new = True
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

    def score(self, points: "Points") -> "Scores":
        from polars_outliers.detectors.conditional.scoring import own_scores

        return own_scores(points, self)

    def score_new(self, state: "State", new: "Points") -> "Scores":
        from polars_outliers.detectors.conditional.scoring import new_scores

        return new_scores(state, new, self)

    def expect(self, state: "State", new: "Points") -> "Floats":
        from polars_outliers.detectors.conditional.scoring import expected_values

        return expected_values(state, new, self)

    def learn(self, state: "State", new: "Points") -> "State":
        from polars_outliers.detectors.conditional.scoring import advance

        return advance(state, new, self)

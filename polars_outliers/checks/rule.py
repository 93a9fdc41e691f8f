"""What a check asks: a method or a model, and how much it may flag."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from polars_outliers.bound import Fitted
from polars_outliers.columns.names import as_list
from polars_outliers.errors import OptionError
from polars_outliers.methods import METHODS, make_method
from polars_outliers.options import Columns, Method, is_number, require, require_count
from polars_outliers.surfaces.models import ModelSource, scoring_call

TOLERANCES = ("max_share", "max_count", "max_unjudged_share")


@dataclass(frozen=True)
class Rule:
    method: Method
    fitted: Fitted | None = None
    max_share: float | None = None
    max_count: int | None = None
    max_unjudged_share: float = 0.1

    def __post_init__(self) -> None:
        require_tolerances(self.max_share, self.max_count, self.max_unjudged_share)
        if self.method.contamination is not None or getattr(self.method, "top", None):
            raise OptionError(
                "contamination or top flags a fixed share of any data, so a check with it says "
                "nothing. Leave it out (of the model too), and set max_share."
            )
        if not self.features and not self.method.is_causal:
            raise OptionError(
                "A check must name its features, so that a column which is added or lost cannot "
                "change what it means."
            )

    def __deepcopy__(self, _: object) -> Self:
        return self  # pandera copies its schemas, and a model can be large

    @property
    def features(self) -> list[Any]:
        return as_list(getattr(self.method, self.method.subject))

    @property
    def tolerance(self) -> str:
        return f"{self.max_count:,}" if self.max_share is None else percent(self.max_share)

    def tolerates(self, flagged: int, among: int) -> bool:
        if self.max_share is None:
            return flagged <= (self.max_count or 0)
        return flagged / max(among, 1) <= self.max_share

    def __str__(self) -> str:
        subject = f"{self.method.name}{' model' * bool(self.fitted)}"
        return f"{subject} on {', '.join(map(str, self.features)) or 'every column'}"


def require_tolerances(
    max_share: float | None = None, max_count: int | None = None, max_unjudged_share: float = 0.0
) -> None:
    if (max_share is None) == (max_count is None):
        raise OptionError(
            "A check needs one tolerance, since clean data has a few flags: max_share (such as "
            "0.001) or max_count (such as 0), and not both."
        )
    if max_count is not None:
        require_count("max_count", max_count, least=0)
    shares = {"max_share": 0 if max_share is None else max_share}
    for option, share in (shares | {"max_unjudged_share": max_unjudged_share}).items():
        require(option, share, is_number(share) and 0 <= share <= 1, "a share from 0 to 1")


def make_rule(source: ModelSource, features: Columns | None, **options: Any) -> Rule:
    tolerances = {name: options.pop(name) for name in TOLERANCES if name in options}
    if isinstance(source, str) and (source in METHODS or not _is_path(source)):
        method, fitted = make_method(source, features, **options), None
    else:
        method, fitted = scoring_call(source, **options)
    if method.is_causal and tolerances.get("max_share") is None:
        tolerances["max_count"] = tolerances.get("max_count") or 0
    rule = Rule(method.with_defaults("suffix", "output"), fitted, **tolerances)
    if fitted and features is not None and set(as_list(features)) != set(rule.features):
        raise OptionError(f"The model judges {rule.features}. Leave features out.")
    return rule


def _is_path(text: str) -> bool:
    return not text.isidentifier() or Path(text).exists()


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"

"""The plain functions, such as `po.knmod`. Each takes its signature from its detector."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, cast

from polars_outliers.detectors.base import RowDetector
from polars_outliers.detectors.knmod import Knmod
from polars_outliers.surfaces.frames import Frame, on_frame

Options = ParamSpec("Options")


class RowFunction(Protocol[Options]):
    def __call__(self, frame: Frame, /, *args: Options.args, **kwargs: Options.kwargs) -> Frame: ...


def describe(function: Callable[..., Any], detector: type[RowDetector], receiver: str) -> None:
    """Give a function the name, signature and help of a detector."""
    first = inspect.Parameter(receiver, inspect.Parameter.POSITIONAL_ONLY)
    options = inspect.signature(detector).parameters.values()
    function.__signature__ = inspect.Signature([first, *options])  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = detector.name
    summary, _, own = (inspect.getdoc(detector) or "").partition("Args:")
    shared = (inspect.getdoc(RowDetector) or "").partition("Args:")[2]
    function.__doc__ = f"{summary}Args:{textwrap.indent(shared + own, '    ')}"


def _row_function(constructor: Callable[Options, RowDetector]) -> RowFunction[Options]:
    detector = cast(type[RowDetector], constructor)

    def function(frame: Frame, /, *args: Any, **kwargs: Any) -> Frame:
        return on_frame(frame, detector.from_options(*args, **kwargs))

    describe(function, detector, "frame")
    return function


knmod = _row_function(Knmod)

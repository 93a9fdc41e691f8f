"""The plain functions, such as `po.knmod`. Each takes its signature from its detector."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, cast

from polars_outliers.detectors.base import Detector
from polars_outliers.detectors.classic import Cof, Inflo, Knn, Lof
from polars_outliers.detectors.conditional import Conditional
from polars_outliers.detectors.detect import Detect
from polars_outliers.detectors.knmod import Knmod
from polars_outliers.detectors.ospca import Ospca
from polars_outliers.surfaces.frames import Frame, on_frame
from polars_outliers.windows.collective.options import Collective

Options = ParamSpec("Options")


class FrameFunction(Protocol[Options]):
    def __call__(self, frame: Frame, /, *args: Options.args, **kwargs: Options.kwargs) -> Frame: ...


def describe(function: Callable[..., Any], detector: type[Detector], receiver: str) -> None:
    """Give a function the name, signature and help of a detector."""
    first = inspect.Parameter(receiver, inspect.Parameter.POSITIONAL_ONLY)
    options = inspect.signature(detector).parameters.values()
    function.__signature__ = inspect.Signature([first, *options])  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = detector.name
    parts = [
        inspect.cleandoc(vars(kind).get("__doc__") or "").partition("Args:")
        for kind in detector.__mro__
    ]
    options_help = "".join(part[2] for part in parts)
    function.__doc__ = f"{parts[0][0]}Args:{textwrap.indent(options_help, '    ')}"


def _function(constructor: Callable[Options, Detector]) -> FrameFunction[Options]:
    detector = cast(type[Detector], constructor)

    def function(frame: Frame, /, *args: Any, **kwargs: Any) -> Frame:
        return on_frame(frame, detector.from_options(*args, **kwargs))

    describe(function, detector, "frame")
    return function


knmod = _function(Knmod)
collective = _function(Collective)
lof = _function(Lof)
knn = _function(Knn)
inflo = _function(Inflo)
cof = _function(Cof)
ospca = _function(Ospca)
conditional = _function(Conditional)
detect = _function(Detect)

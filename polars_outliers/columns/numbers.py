"""Numbers as people read them in a reason."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PLACEHOLDERS = (-1, -32_768, 32_767, 65_535, -(2**31), 2**31 - 1, 2**32 - 1)


def about(number: float, gap: float = math.inf) -> str:
    """Three digits, or as many as show a difference of `gap`."""
    if not 1e-9 < abs(number) < 1e15:
        return f"{number + 0.0:.3g}" if abs(number) > 1e-300 else "0"
    finest = min(abs(number), 10 * abs(gap) or math.inf)
    rounded = round(number, min(2 - math.floor(math.log10(finest)), 15))
    whole, _, fraction = np.format_float_positional(rounded, trim="-").partition(".")
    return f"{'-' * (rounded < 0)}{abs(int(whole)):,}{'.' * bool(fraction)}{fraction}"


def exactly(number: float) -> str:
    """As it would stand in a filter."""
    return str(int(number)) if abs(number) < 1e15 and number == int(number) else f"{number:.10g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.02 or 0.98 < share < 0.9995 else f"{share:.0%}"


def are_placeholders(values: NDArray[Any]) -> NDArray[np.bool_]:
    """What programs and people write for "no value": runs of nines, -1, and the ends of types."""
    nines = np.log10(np.minimum(np.abs(np.trunc(values.astype(float))), 1e15) + 1)
    are_nines = (nines == np.rint(nines)) & (nines >= 3 - (values < 0)) & (nines < 15)
    return are_nines | np.isin(values, np.array(_PLACEHOLDERS, values.dtype))

"""Keep Python objects for just as long as one DuckDB query runs.

DuckDB does not tell a function that its query has ended, failed or met a LIMIT. But it keeps an
Arrow stream that the query has not read to its end until then. So each query reads one row of
`Leases`, and what is held under that lease is closed when DuckDB lets go of the stream.
"""

import itertools
import weakref
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from polars_outliers.surfaces.sql_macros import LEASE

_SCHEMA = pa.schema({LEASE: pa.int64()})
_BATCHES = 64  # more than a scan reads ahead
_numbers = itertools.count()
_leases: dict[int, ExitStack] = {}
_held: dict[int, Any] = {}


class Leases:
    """An Arrow table whose rows have a new number at each scan."""

    def __arrow_c_schema__(self) -> Any:
        return _SCHEMA.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        lease = next(_numbers)
        _leases[lease] = ExitStack()
        weakref.finalize(memory := np.array([lease], np.int64), _end, lease)
        batch = pa.record_batch([memory], schema=_SCHEMA)  # which borrows the array
        return pa.Table.from_batches([batch] * _BATCHES).__arrow_c_stream__()


def hold(lease: int, resource: AbstractContextManager[Any]) -> int:
    """A number under which `held` finds the resource, until the lease ends."""
    number = next(_numbers)
    _held[number] = _leases[lease].enter_context(resource)
    _leases[lease].callback(_held.pop, number)
    return number


def held(number: int) -> Any:
    return _held[number]


def _end(lease: int) -> None:
    _leases.pop(lease).close()

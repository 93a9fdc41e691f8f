"""Every stated limit refuses before it takes the memory that it guards."""

import sys

import pytest

from tests.support.project import run_python

CALLS = {
    "4,096": "po.knmod(wide(4097))",
    "4,096 features": "con.sql(\"FROM outliers_knmod('too_wide')\").fetchall()",
    "limit of 1,000": "po.lof(wide(2), k=1001)",
    "neighbour pairs": "po.knmod(pl.select(x=pl.int_range(1_000_001)), k=1000)",
    "past the limit of 100": "po.conditional(wide(101), given='column_0')",
    "limit of 128": "po.conditional(wide(2), given='column_0', components=129)",
    "limit of 64": "po.collective(wide(66), pl.all(), group_by='column_0')",
    "limit of 256": "po.collective(wide(2), 'column_1', group_by='column_0', bins=257)",
    "4,194,304": "po.collective(keyed(2**22 + 1, 0), 'x', group_by='key')",
    "over 20,000,000": "po.collective(spaced(420_000, 48), 'x', time='ts', every='1s')",
    "empty ones": "po.collective(keyed(10**5, 300, 2), 'x', group_by='key', time='ts', every='1d')",
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_under_a_memory_cap_of_2_gb():
    code = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
import duckdb, numpy as np, polars as pl, polars_outliers as po
def wide(columns): return pl.DataFrame(np.zeros((5, columns)))
def keyed(keys, days, rows=1):
    row = pl.int_range(keys * rows)
    return pl.select(key=row // rows, x=1.0, ts=pl.from_epoch(row % 2 * days * 86_400))
def spaced(rows, seconds): return pl.select(x=1.0, ts=pl.from_epoch(pl.int_range(rows) * seconds))
con, too_wide = duckdb.connect(), wide(4097)
po.register(con)
for call in {list(CALLS.values())}:
    try: eval(call)
    except (po.LimitError, duckdb.InvalidInputException) as error: print(repr(error))"""
    messages = run_python(code, POLARS_MAX_THREADS="2", OPENBLAS_NUM_THREADS="2").splitlines()
    for expected, message in zip(CALLS, messages, strict=True):
        assert expected in message

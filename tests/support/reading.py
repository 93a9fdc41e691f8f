"""Write small files, and read them as the command does."""

from pathlib import Path

import polars as pl

from polars_outliers.sources.parts import Need, Needs
from polars_outliers.sources.source import Source
from polars_outliers.sources.spelling import Spelling


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        method = {".csv": "write_csv", ".jsonl": "write_ndjson", ".parquet": "write_parquet"}
        getattr(pl.DataFrame(content), method[path.suffix])(path)


def write_column(*files):
    """A folder `in` with a column `c`: a CSV file for each text, and Parquet for each list."""
    for place, values in enumerate(files):
        if isinstance(values, str):
            write(f"in/{place}.csv", "n,c\n" + "".join(f'1,"{v}"\n' for v in values.split("|")))
        else:
            write(f"in/{place}.parquet", {"n": [1] * len(values), "c": values})


def scan_rows(source="in", spelling=None, **roles):
    needs = Needs({name: Need[role.upper()] for name, role in roles.items() if role}, True)
    return Source(Path(), source, spelling=Spelling(**spelling or {})).read(needs).rows


def read(source="in", spelling=None, **roles):
    return scan_rows(source, spelling, **roles).collect()

"""Columns from key=value folders. A file's own column goes before a folder of that name."""

from pathlib import Path
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs

from polars_outliers.sources.parts import Needs, Part, Role, by_type, is_string
from polars_outliers.sources.retyping import retype
from polars_outliers.sources.spelling import Spelling, plain_name

_NULL = "__HIVE_DEFAULT_PARTITION__"


def add_partitions(parts: dict[Path, Part], root: Path, needs: Needs, spelling: Spelling) -> None:
    roles = {plain_name(name): role for name, role in needs.roles.items()}
    wanted = []
    for path, part in parts.items():
        is_parquet = not (part.is_text or path.is_dir())
        usual = _keys(path.parts[len(root.parts) : -1])
        if needs.is_check:  # another set of columns would make every known finding a new one
            usual = _keys(path.parts[:-1]) if is_parquet else {}
        keys = _keys(path.parts[:-1])
        own = set(map(plain_name, part.schema)) if keys else set()
        wanted.append(
            {
                key: text
                for key, text in keys.items()
                if plain_name(key) not in own and (key in usual or plain_name(key) in roles)
            }
        )
    types, values = {}, {}
    for key in {key for keys in wanted for key in keys}:
        texts = pl.Series(key, list({keys.get(key) for keys in wanted}), pl.String)
        stays_text = roles.get(plain_name(key)) is Role.TEXT or any(
            map(is_string, by_type(parts.values(), key))
        )
        typed = texts if stays_text else _typed(texts, spelling)
        types[key], values[key] = typed.dtype, dict(zip(texts, typed, strict=True))
    for (path, part), keys in zip(parts.items(), wanted, strict=True):
        # Polars skips files by the folders that it reads itself. It reads 1-2-2026 day first.
        plain = [key for key, text in keys.items() if _is_plain(text, values[key][text])]
        _scan_with_folders(part, path, {key: types[key] for key in plain})
        for key, text in keys.items():
            if key not in part.schema:
                part.compute(key, pl.lit(values[key][text]), types[key])


def _keys(folders: tuple[str, ...]) -> dict[str, str | None]:
    pairs = (folder.split("=") for folder in folders if folder.count("=") == 1)
    return {key: None if text == _NULL else unquote(text) for key, text in pairs if key}


def _typed(texts: pl.Series, spelling: Spelling) -> pl.Series:
    """A key's values have one type in all folders: text, if another would make two the same."""
    typed = texts.replace("", None).cast(pl.Int64, strict=False)  # month=01 is a number
    if typed.count() < (texts != "").sum() or not typed.count():
        retype([part := Part("", texts.to_frame())], Needs({}), spelling)
        typed = part.text(texts.name)
    distinct = typed.drop_nulls().n_unique() == (texts != "").sum()
    return typed if distinct else texts


def _is_plain(text: str | None, value: object) -> bool:
    return isinstance(value, int) or text == str(value)


def _scan_with_folders(part: Part, path: Path, types: dict[str, pl.DataType]) -> None:
    """Polars reads every folder of a path or none, and puts each over a column of its name."""
    keys = _keys(path.parts[:-1])
    is_clear = sum("=" in name for name in path.parts) == len(keys.keys() - part.schema.keys())
    if types and is_clear and not (part.is_text or path.is_dir()):
        schema = dict.fromkeys(keys, pl.String()) | types
        part.rows = pl.scan_parquet(path, glob=False, hive_partitioning=True, hive_schema=schema)
        if unwanted := keys.keys() - types.keys():
            part.rows = part.rows.drop(cs.by_name(unwanted))
        part.schema |= types

"""Columns from key=value folders. A file's own column goes before a folder of that name."""

from functools import cache
from itertools import groupby
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl
import polars.selectors as cs

from polars_outliers.columns.roles import is_text
from polars_outliers.sources.parts import Need, Needs, Part, Storage, by_type
from polars_outliers.sources.retyping import is_ready, retype
from polars_outliers.sources.spelling import Spelling, plain_name

_NULL = "__HIVE_DEFAULT_PARTITION__"
Keys = dict[str, str | None]


def with_partitions(
    parts: dict[PurePath, Part], root: PurePath, needs: Needs, spelling: Spelling, storage: Storage
) -> list[Part]:
    roles = {plain_name(name): role for name, role in needs.roles.items()}
    wanted: dict[PurePath, Keys] = {}
    for path, part in parts.items():
        keys, usual = _keys(path.parts[:-1]), _keys(path.parts[len(root.parts) : -1])
        if needs.is_check:  # another set of columns would make every known finding a new one
            usual = keys if part.parquet else {}
        own = set(map(plain_name, part.schema)) if keys else set()
        wanted[path] = {
            key: text
            for key, text in keys.items()
            if plain_name(key) not in own and (key in usual or plain_name(key) in roles)
        }
    types, values = {}, {}
    for key in {key for keys in wanted.values() for key in keys}:
        texts = pl.Series(key, list({keys.get(key) for keys in wanted.values()}), pl.String)
        stays_text = roles.get(plain_name(key)) is Need.TEXT
        stays_text |= any(map(is_text, by_type(parts.values(), key)))
        typed = texts if stays_text else _typed(texts, spelling)
        types[key], values[key] = typed.dtype, dict(zip(texts, typed, strict=True))

    @cache
    def role_of(name: str) -> Need | None:
        return roles.get(plain_name(name))

    def layout(path: PurePath) -> object:
        """Equal for files that one scan can read, which then skips those that a filter rules out.

        Polars reads all folders of a path, over any column of that name, and 1-2-2026 day first.
        """
        part, mine, keys = parts[path], wanted[path], _keys(path.parts[:-1])
        if not part.parquet:
            return None
        if not mine:  # each file may have its own spelling, or count time in its own unit
            is_typed = all(is_ready(dtype, role_of(name)) for name, dtype in part.schema.items())
            return (list(part.schema.items()),) if is_typed else None
        is_clear = sum("=" in name for name in path.parts) == len(keys.keys() - part.schema.keys())
        is_plain = all(_is_plain(text, values[key][text]) for key, text in mine.items())
        return (part.schema, list(keys), list(mine)) if is_clear and is_plain else None

    result = []
    for shared, group in groupby(parts, layout):
        paths = list(group)
        if shared:
            own_types = {key: types[key] for key in wanted[paths[0]]}
            result.append(_scan([parts[path] for path in paths], paths[0], own_types, storage))
            continue
        for path in paths:
            for key, text in wanted[path].items():
                parts[path].compute(key, pl.lit(values[key][text]), types[key])
            result.append(parts[path])
    return result


def _keys(folders: tuple[str, ...]) -> Keys:
    pairs = (folder.split("=") for folder in folders if folder.count("=") == 1)
    return {key: None if text == _NULL else unquote(text) for key, text in pairs if key}


def _typed(texts: pl.Series, spelling: Spelling) -> pl.Series:
    """A key's values have one type in all folders: text, if another would make two the same."""
    count = (texts != "").sum()
    typed = texts.cast(pl.Int64, strict=False)  # month=01 is a number
    if typed.count() < count or not count:
        retype([part := Part("", texts.to_frame())], Needs({}), spelling)
        typed = part.text(texts.name)
    return typed if typed.drop_nulls().n_unique() == count else texts


def _is_plain(text: str | None, value: object) -> bool:
    return text is None or isinstance(value, int) or text == str(value)


def _scan(
    parts: list[Part], first: PurePath, types: dict[str, pl.DataType], storage: Storage
) -> Part:
    schema = dict.fromkeys(_keys(first.parts[:-1]), pl.String()) | types if types else {}
    rows = pl.scan_parquet(
        [str(part.parquet) for part in parts],
        glob=False,
        hive_partitioning=bool(types),
        hive_schema=schema or None,
        storage_options=storage,
    )
    more = f" (and {len(parts) - 1:,} more)" * (len(parts) > 1)
    return Part(parts[0].origin + more, rows.drop(cs.by_name(schema.keys() - types.keys())))

"""A model file: a ZIP of `model.json` and the NumPy arrays and Arrow tables that it refers to.

Nothing in it is pickled, so reading one runs no code.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_outliers.bound import Content
from polars_outliers.errors import ModelError
from polars_outliers.models.migrations import MIGRATIONS
from polars_outliers.runtime.atomic import replacing

FORMAT, VERSION = "polars-outliers model", 2
_HEADER = "model.json"


def write(path: Path, content: Content) -> None:
    try:
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            header = {"format": FORMAT, "version": VERSION, "model": content}
            archive.writestr(
                _HEADER, json.dumps(header, default=lambda part: _store(archive, part))
            )
    except OSError as error:
        raise ModelError(f"Cannot save the model to {path}: {error.strerror or error}.") from None


def _store(archive: zipfile.ZipFile, part: Any) -> Any:
    if isinstance(part, np.generic):
        return part.item()
    buffer, name = io.BytesIO(), str(len(archive.filelist))
    if isinstance(part, pl.DataFrame):
        part.write_ipc(buffer, compat_level=pl.CompatLevel.oldest())
        name += ".arrow"
    else:
        np.save(buffer, part, allow_pickle=False)
        name += ".npy"
    archive.writestr(name, buffer.getvalue())
    return {"$file": name}


def read(path: Path, build: Any) -> Any:
    """`build(content)`, with every way in which a file can be wrong as a `ModelError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            text = archive.read(_HEADER)
            header = json.loads(text)
            if header["format"] != FORMAT:
                raise KeyError(FORMAT)
            if header["version"] <= VERSION:
                content = json.loads(text, object_hook=lambda part: _fetch(archive, part))["model"]
                for version in range(header["version"], VERSION):
                    content = MIGRATIONS[version](content)
                return build(content)
    except OSError as error:
        raise ModelError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except (
        zipfile.BadZipFile,
        LookupError,
        ValueError,
        TypeError,
        EOFError,
        RuntimeError,
        pl.exceptions.PolarsError,
    ) as error:
        raise ModelError(
            f"{path} is not a polars-outliers model, or is truncated or damaged ({error!r}). "
            "Restore it, or fit the model again."
        ) from error
    raise ModelError(
        f"{path} has format version {header['version']}, newer than the {VERSION} that this "
        "release reads. Upgrade polars-outliers."
    )


def _fetch(archive: zipfile.ZipFile, part: Content) -> Any:
    if "$file" not in part:
        return part
    buffer = io.BytesIO(archive.read(part["$file"]))
    return (
        pl.read_ipc(buffer)
        if part["$file"].endswith(".arrow")
        else np.load(buffer, allow_pickle=False)
    )

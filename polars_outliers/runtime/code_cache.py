"""Machine code on disk. A file that is stale, damaged or unwritable costs only a compilation.

This builds on numba's internals. Where they have moved, `jit` uses numba's public cache instead.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from polars_outliers.runtime.atomic import replacing

_SEAL_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).resolve().parents[1]


@cache
def folders() -> list[Path]:
    """Code is read from any of these, and written to the first that takes it.

    numba's own cache reads only from a folder that it may write to, so one in an image is lost.
    """
    own = f"polars_outliers_{hashlib.sha256(os.fsencode(_PACKAGE)).hexdigest()[:12]}"
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    first = Path(chosen, own).absolute() if chosen else _PACKAGE / "__pycache__"
    return [first, Path(AppDirs("numba", False).user_cache_dir, own)]


class CodeCache(NullCache):  # type: ignore[misc]
    """One file per signature. It starts with a hash of its content, its key and our source."""

    def __init__(self, function: Callable[..., Any], source_digest: str) -> None:
        self._name = f"{function.__module__.partition('.')[2]}.{function.__qualname__}"
        self._source_digest = source_digest
        _ = CompileResult._rebuild, CompileResult._reduce

    def has(self, signature: Any) -> bool:
        return self._read(signature) is not None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba's own first loads all that a compilation could need, which takes 0.4 s."""
        with suppress(Exception):
            if code := self._read(sig):
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for folder in folders():
            with suppress(Exception):
                assert not cres.library.has_dynamic_globals  # addresses in this process
                code = dumps(cres._reduce())
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / self._file(sig)) as file:
                    file.write(self._seal(sig, code) + code)
                return

    def _read(self, signature: Any) -> bytes | None:
        for folder in folders():
            with suppress(OSError):
                content = (folder / self._file(signature)).read_bytes()
                if content[:_SEAL_BYTES] == self._seal(signature, content[_SEAL_BYTES:]):
                    return content[_SEAL_BYTES:]
        return None

    def _seal(self, signature: Any, code: bytes) -> bytes:
        return hashlib.sha256(
            f"{self._source_digest}{self._file(signature)}".encode() + code
        ).digest()

    def _file(self, signature: Any) -> str:
        """The same in every release, so that an upgrade replaces the old code."""
        processor = cpu_target.target_context.codegen().magic_tuple()
        variant = hashlib.sha256(f"{tuple(signature)}{processor}".encode()).hexdigest()[:16]
        return f"{self._name}.{sys.implementation.cache_tag}.{variant}.nbc"

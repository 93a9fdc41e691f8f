"""Machine code on disk. A file that is stale, damaged or unwritable costs only a compilation.

This builds on numba's internals. Where they have moved, `jit` uses numba's public cache instead.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from polars_outliers.runtime.atomic import replacing

_SEAL_BYTES = hashlib.sha256().digest_size


class _SealedFiles:
    """One file per signature. It starts with a hash of its content, its key and our source."""

    def __init__(self, stem: Path, source_digest: str) -> None:
        self._stem, self._source_digest = stem, source_digest

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        seal, code = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        return pickle.loads(code) if seal == self._seal(key, code) else None

    def save(self, key: Any, compiled: Any) -> None:
        code = dumps(compiled)
        with replacing(self._path(key)) as file:
            file.write(self._seal(key, code) + code)

    def _seal(self, key: Any, code: bytes) -> bytes:
        return hashlib.sha256(f"{self._source_digest}{key}".encode() + code).digest()

    def _path(self, key: Any) -> Path:
        """The same in every release, so that an upgrade replaces the old code."""
        signature, processor, _ = key
        variant = hashlib.sha256(f"{signature}{processor}".encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{sys.implementation.cache_tag}.{variant}.nbc")


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba's own first loads all that a compilation could need, which takes 0.4 s."""
        with suppress(Exception):
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            self._save_overload(sig, data)


def keep_on_disk(compiled: Any, source_digest: str) -> Any:
    """Give a numba function its cache. Raises AttributeError if numba lacks a part that we use."""
    function = compiled.py_func
    cache = _Cache(function)
    _ = compiled._cache, cache._cache_file, cache._load_overload, cache._save_overload
    name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
    cache._cache_file = _SealedFiles(Path(cache.cache_path, name), source_digest)
    compiled._cache = cache
    return compiled

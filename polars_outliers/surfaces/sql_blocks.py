"""Rows that DuckDB's threads send in any order, kept as blocks in memory and then on disk."""

import tempfile
import threading
from collections import Counter, defaultdict
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from polars_outliers.errors import LimitError

_MOST_ROWS, _MOST_CELLS = 245_760, 4_000_000  # of a block: two of DuckDB's row groups, or 32 MB


class _OnDisk(NamedTuple):
    start: int
    size: int


class Blocks:
    """Block n has the rows from n * `height` on, though not always in their order."""

    def __init__(self, width: int, room: int, folder: str | None) -> None:
        """Past `room` bytes, blocks go to a file in `folder`, if there is one."""
        self.height = min(_MOST_ROWS, _MOST_CELLS // width)
        self._room, self._folder = room, folder
        self._pieces: defaultdict[int, list[tuple[int, pa.RecordBatch]]] = defaultdict(list)
        self._filled: Counter[int] = Counter()
        self._blocks: dict[int, pa.Table | _OnDisk] = {}
        self._file: IO[bytes] | None = None
        self._pieces_lock, self._file_lock = threading.Lock(), threading.Lock()

    def __len__(self) -> int:
        return len(self._blocks)

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def add(self, block: int, first_row: int, piece: pa.RecordBatch) -> None:
        with self._pieces_lock:
            self._pieces[block].append((first_row, piece))
            self._filled[block] += len(piece)
            is_full = self._filled[block] == self.height
        if is_full:
            self._store(block)

    def finish(self) -> None:
        for block in list(self._pieces):
            self._store(block)

    def __getitem__(self, block: int) -> pa.Table:
        if not isinstance(stored := self._blocks[block], _OnDisk):
            return stored
        assert self._file
        # Arrow's own memory, since a thread of Polars that frees Python's must wait for the GIL.
        content = pa.allocate_buffer(stored.size)
        with self._file_lock:
            self._file.seek(stored.start)
            self._file.readinto(content)  # type: ignore[attr-defined]
        return pa.ipc.open_stream(content).read_all()

    def close(self) -> None:
        self._blocks.clear()
        self._pieces.clear()
        if self._file:
            self._file.close()

    def _store(self, block: int) -> None:
        pieces = sorted(self._pieces.pop(block), key=lambda piece: piece[0])
        table = pa.Table.from_batches([piece for _, piece in pieces]).combine_chunks()
        with self._file_lock:
            self._room -= table.get_total_buffer_size()
            is_kept = self._room >= 0 or not self._folder
            self._blocks[block] = table if is_kept else self._write(table)

    def _write(self, table: pa.Table) -> _OnDisk:
        try:
            file = self._file = self._file or _nameless_file(Path(self._folder or ""))
            start = file.seek(0, 2)
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            file.flush()
        except OSError as error:
            raise LimitError(
                f"The judged columns need room in the temp_directory, {self._folder!r}: "
                f"{error.strerror}. Set another, or raise memory_limit."
            ) from error
        return _OnDisk(start, file.tell() - start)


def _nameless_file(folder: Path) -> IO[bytes]:
    """The system removes it even after a crash. DuckDB makes and removes the folder by itself."""
    return tempfile.TemporaryFile(dir=folder if folder.is_dir() else folder.parent)

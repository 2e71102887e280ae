"""What stands for data: paths, or a table with Arrow's stream interface."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from . import _native
from ._calls import keeping_interruptions


class Table(Protocol):
    """A frame of pandas or Polars, a table of pyarrow, a relation of DuckDB, or the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


StrPath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = StrPath | Sequence[StrPath] | Table


def paths_of(data: Any) -> list[bytes] | None:
    """Returns None for a table."""
    if hasattr(type(data), "__arrow_c_stream__"):
        return None
    paths = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | bytes | os.PathLike) for path in paths):
        raise TypeError(
            "data must be a path, a list of paths, or a table such as a data frame; "
            f"this {type(data).__name__} is none of them"
        )
    return [os.path.expanduser(os.fsencode(path)) for path in paths]


def has_table(*all_data: Data | None) -> bool:
    return any(data is not None and paths_of(data) is None for data in all_data)


def native_data(data: Any) -> _native.Data:
    paths = paths_of(data)
    if paths is None:
        with keeping_interruptions():
            return _native.Data.of_stream(data.__arrow_c_stream__())
    return _native.Data.of_paths(paths)


def paths_for_other_processes(data: Data, spare_file: Path) -> list[bytes]:
    """Writes a table to `spare_file`."""
    if (paths := paths_of(data)) is not None:
        return paths
    import pyarrow as pa

    batches = pa.RecordBatchReader.from_stream(data)
    with keeping_interruptions(), pa.ipc.new_stream(spare_file, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return [os.fsencode(spare_file)]


def make_temporary_folder() -> Path:
    """Uses the folder of the engine's own temporary files, since /tmp is often held in memory."""
    return Path(tempfile.mkdtemp(prefix="flotilla-", dir=os.environ.get("TMPDIR") or "/var/tmp"))

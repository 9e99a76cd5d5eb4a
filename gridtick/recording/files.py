"""Writing files that are whole or absent, and that spreadsheets cannot mistake for formulas."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^([=+\-@\t\r])"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` only if the block succeeds."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, tree: Any, indent: int | None = 2) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(tree, indent=indent, ensure_ascii=False) + "\n", "utf-8")


def write_csv(path: Path, table: "pl.DataFrame | pl.LazyFrame") -> None:
    """Text that begins like a formula gets a leading apostrophe, as OWASP advises."""
    import polars as pl

    safe = table.lazy().with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    with atomic(path) as draft:
        safe.rename(lambda name: f"'{name}" if name[:1] in "=+-@\t\r" else name).sink_csv(draft)

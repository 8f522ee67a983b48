"""A CSV, Parquet or spreadsheet file as a frame under its header, with nothing yet interpreted."""

import bz2
import glob
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import duckdb
import narwhals as nw
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from bayesclv.data.columns import listed
from bayesclv.data.engines import Frame, aggregate, count_of, refuse_where
from bayesclv.notices import tell

type IsHeader = Callable[[list[str]], bool]

HEADER_ROWS = 50
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def read_file(
    path: str | Path, is_header: IsHeader, *, encoding: str | None, sheet: str | int | None, lazy: bool
) -> Frame:
    """A file's table, in pandas or with `lazy` in DuckDB. Cells are text, except those of a Parquet file."""
    file = Path(path).expanduser()
    if not file.exists():
        raise ValueError(f"There is no file {str(path)!r}.")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    with _refusing_unreadable(file):
        if file.is_dir() or file.suffix.lower() in (".parquet", ".pq"):
            return _parquet(connection, file, lazy)
        if file.suffix.lower() in _WORKBOOKS:
            cells = connection.from_arrow(_workbook(file, sheet))
        elif encoding or file.suffix.lower() in (".zip", ".bz2", ".xz"):
            cells = _unpacked_csv(connection, file, encoding or "utf-8")
        else:
            cells = _csv(connection, file)
        return _under_header(cells, file, is_header, lazy)


@contextmanager
def _refusing_unreadable(file: Path) -> Iterator[None]:
    from python_calamine import CalamineError

    try:
        yield
    except (
        duckdb.Error,
        pa.ArrowException,
        CalamineError,
        zipfile.BadZipFile,
        lzma.LZMAError,
        OSError,
        EOFError,
        UnicodeError,
        LookupError,
    ) as error:
        lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Original Line")]
        cause = re.sub(r"\s*Possible (Solution|fix).*", "", " ".join(lines[:2]))[:300]
        fix = ""
        if re.search("(?i)unicode|utf|codec|encoding", str(error)):
            fix = 'If it is not UTF-8, give encoding=, such as "cp1252" or "utf-16".'
        elif "sniffing" in str(error):
            fix = "Look for a quote that is never closed, or give encoding= if the file is not UTF-8."
        raise ValueError(f"{file.name} cannot be read: {cause.rstrip('.')}. {fix}".strip()) from error


def _parquet(connection: duckdb.DuckDBPyConnection, file: Path, lazy: bool) -> Frame:
    dataset = pyarrow.dataset.dataset(file, partitioning="hive")
    if not lazy:
        return nw.from_native(dataset.to_table().to_pandas(ignore_metadata=True, date_as_object=False))
    # DuckDB keeps one zone per connection, not per column.
    zone = next((field.type.tz for field in dataset.schema if getattr(field.type, "tz", None)), "UTC")
    connection.execute("SET TimeZone = ?", [zone])
    return nw.from_native(connection.read_parquet([glob.escape(name) for name in dataset.files]))


def _csv(connection: duckdb.DuckDBPyConnection, file: Path) -> duckdb.DuckDBPyRelation:
    read = partial(
        connection.read_csv,
        glob.escape(str(file)),
        header=False,
        all_varchar=True,
        null_padding=True,
        strict_mode=False,
        quotechar='"',
        escapechar='"',
        comment="",
        parallel=False,  # padding short rows and line breaks inside quotes go together only in one thread
        hive_partitioning=False,
    )
    # The columns are counted on a sample. A spare one catches a later row's extra cells, which would be dropped.
    return read(names=[f"column{number}" for number in range(len(read().columns) + 1)])


def _unpacked_csv(connection: duckdb.DuckDBPyConnection, file: Path, encoding: str) -> duckdb.DuckDBPyRelation:
    """DuckDB itself reads only UTF-8, plain or in gzip or zstd, so other text goes through a temporary copy."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.csv")
        with io.TextIOWrapper(_opened(file), encoding) as text, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(text, target)
        _csv(connection, copy).create("cells")
    return connection.table("cells")


def _opened(file: Path) -> IO[bytes]:
    if file.suffix.lower() != ".zip":
        openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
        return openers.get(file.suffix.lower(), open)(file, "rb")
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(
                f"{file.name} must hold one CSV file, but holds {listed(names) or 'none'}. Unpack it first."
            )
        return archive.open(names[0])


def _workbook(file: Path, sheet: str | int | None) -> pa.Table:
    with pd.ExcelFile(file, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        if sheet is None and len(names) > 1:
            tell(f"Reading the first of the sheets {listed(names)}. Choose another with sheet=.")
        if sheet is not None and sheet not in (*names, *range(len(names))):
            raise ValueError(f"{file.name} has no sheet {sheet!r}. Its sheets are {listed(names)}.")
        cells = pd.read_excel(book, sheet or 0, header=None, dtype=object, keep_default_na=False)
    columns = {f"column{name}": pa.array(map(_cell_text, cells[name]), pa.string()) for name in cells}
    return pa.table(columns or {"column0": pa.array([], pa.string())})


def _cell_text(cell: Any) -> str:
    text = str(cell)
    # A fourth decimal keeps the number 1.234 from being read as a thousand.
    return text + "0" if isinstance(cell, float) and re.search(r"\.\d{3}$", text) else text


def _under_header(cells: duckdb.DuckDBPyRelation, file: Path, is_header: IsHeader, lazy: bool) -> Frame:
    """The rows below the header, without empty rows and unnamed empty columns."""
    top = [[(cell or "").strip().strip('"') for cell in row] for row in cells.limit(HEADER_ROWS).fetchall()]
    if not (widest := max((sum(map(bool, row)) for row in top), default=0)):
        raise ValueError(f"{file.name} is empty.")
    # Failing a row with the wanted names, the header is the first full one. A triangle's corner may be blank.
    full = next(
        i for i, row in enumerate(top) if any(row) and sum(map(bool, row)) + (not row[0] and widest > 2) >= widest
    )
    position = next((i for i, row in enumerate(top) if is_header(row)), full)
    header = top[position]
    trimmed = ", ".join(f"""nullif(trim("{name}", ' \t\r\u00a0'), '') AS "{name}\"""" for name in cells.columns)
    body = cells.limit(2**62, offset=position + 1).project(trimmed)
    frame: Frame = nw.from_native(body if lazy else body.to_arrow_table().to_pandas())
    frame = frame if lazy else frame.with_row_index("_row").with_columns(nw.col("_row") + 1)
    frame = frame.filter(~nw.all_horizontal(nw.col(*cells.columns).is_null(), ignore_nulls=True))

    names: dict[str, str] = {}
    unnamed = [old for old, name in zip(cells.columns, header, strict=True) if not name]
    filled = aggregate(frame, **{old: count_of(~nw.col(old).is_null()) for old in unnamed}) if unnamed else {}
    for number, (old, name) in enumerate(zip(cells.columns, header, strict=True)):
        if name or filled[old]:
            if not any(header[number:]):
                fix = "Put a value that contains the separator in quotes, or name the column."
                refuse_where(
                    frame, ~nw.col(old).is_null(), f"{file.name} has more cells than its header", value=old, fix=fix
                )
            repeated = name.casefold() in map(str.casefold, names.values())
            names[old] = f"{name or 'column'} ({number + 1})" if repeated or not name else name
    return frame.select(*(nw.col(old).alias(name) for old, name in names.items()), *([] if lazy else ["_row"]))

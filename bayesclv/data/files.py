"""A CSV, Parquet or spreadsheet file as a frame under its header, with nothing yet interpreted."""

import csv
import glob
import io
import lzma
import re
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

import duckdb
import narwhals as nw
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from bayesclv.data.columns import listed
from bayesclv.data.engines import Frame, aggregate, count_of, refuse_where
from bayesclv.data.storing import stored
from bayesclv.notices import counted, tell
from bayesclv.writing import path_of

type IsHeader = Callable[[list[str]], bool]

HEADER_ROWS = 50
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_SEPARATORS = "\t;|,"  # of two that split as many lines, the one less likely to be in the text wins
_LONGEST_LINE = 100_000
_DATE_CELL = r"[,;|\t\n]\W?(?:\d{4}[-/.]\d|\d\d?[-/. ]\w+[-/. ]\d\d|[A-Za-z]{3,9} \d\d?,? \d{4}|\d{8})"


def read_file(
    path: str | Path,
    is_header: IsHeader,
    *,
    decimal: str | None,
    encoding: str | None,
    sheet: str | int | None,
    lazy: bool,
) -> Frame:
    """A file's table, in pandas or with `lazy` in DuckDB. Cells are text, except those of a Parquet file."""
    file = path_of(path)
    if not file.exists():
        raise ValueError(f"There is no file {str(path)!r}.")
    overflow = Path(tempfile.gettempdir(), f"bayesclv-{secrets.token_hex(8)}")  # DuckDB makes and removes it
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**settings, "temp_directory": str(overflow)})
    connection.execute("SET enable_progress_bar = false")
    with _refusing_unreadable(file):
        if file.is_dir() or file.suffix.lower() in (".parquet", ".pq"):
            return _parquet(connection, file, lazy)
        if file.suffix.lower() in _WORKBOOKS:
            cells = connection.from_arrow(_workbook(file, sheet, decimal or "."))
        elif encoding or file.suffix.lower() in (".zip", ".bz2", ".xz"):
            cells = _unpacked_csv(connection, file, is_header, encoding or "utf-8")
        else:
            cells = _csv(connection, file, is_header)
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
        elif re.search("(?i)line size|quote", str(error)):
            fix = "Look for a quote that is never closed."
        raise ValueError(f"{file.name} cannot be read: {cause.rstrip('.')}. {fix}".strip()) from error


def _parquet(connection: duckdb.DuckDBPyConnection, file: Path, lazy: bool) -> Frame:
    """One reader serves both the lazy and the eager result, so they cannot differ."""
    dataset = pyarrow.dataset.dataset(file)
    if not dataset.files:
        raise ValueError(f"The folder {file.name} holds no Parquet file.")
    connection.execute("SET TimeZone = 'UTC'")
    table = connection.sql(
        "FROM read_parquet($files, union_by_name = true, hive_partitioning = $nested, hive_types_autocast = false)",
        params={"files": [glob.escape(name) for name in dataset.files], "nested": file.is_dir()},
    )
    zones = {field.name: field.type.tz for field in dataset.schema if getattr(field.type, "tz", None)}
    table = table.project(", ".join(_on_own_clock(name, zones.get(name)) for name in table.columns))
    if lazy:
        return nw.from_native(table)
    return nw.from_native(table.to_arrow_table().to_pandas(date_as_object=False, integer_object_nulls=True))


def _on_own_clock(name: str, zone: str | None) -> str:
    """SQL for a column, with a timestamp as the time in its own zone. DuckDB keeps one zone for all columns."""
    column = '"{}"'.format(name.replace('"', '""'))
    if zone is None:
        return column
    if offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", zone):
        minutes = 60 * int(offset[2]) + int(offset[3])
        return f"timezone('UTC', {column}) {offset[1]} INTERVAL {minutes} MINUTE AS {column}"
    return f"timezone({duckdb.ConstantExpression(zone)}, {column}) AS {column}"


def _csv(connection: duckdb.DuckDBPyConnection, file: Path, is_header: IsHeader) -> duckdb.DuckDBPyRelation:
    with io.TextIOWrapper(_opened(file), "utf-8-sig") as text:
        lines = [line[:_LONGEST_LINE] for line in islice(text, HEADER_ROWS)]
    tops = {mark: [next(csv.reader([line], delimiter=mark), []) for line in lines] for mark in _SEPARATORS}
    # The separator is the one that splits out the wanted header or, failing that, splits the most lines.
    separator = max(tops, key=lambda mark: (any(map(is_header, tops[mark])), sum(len(row) > 1 for row in tops[mark])))
    # A spare column catches a later row's extra cells, which would be dropped.
    width = max(map(len, tops[separator]), default=0) + 1
    return connection.read_csv(
        glob.escape(str(file)),
        auto_detect=False,
        columns={f"column{number}": "VARCHAR" for number in range(width)},
        sep=separator,
        header=False,
        null_padding=True,
        strict_mode=False,
        quotechar='"',
        escapechar='"',
        parallel=False,  # padding short rows and line breaks inside quotes go together only in one thread
        hive_partitioning=False,
    )


def _unpacked_csv(
    connection: duckdb.DuckDBPyConnection, file: Path, is_header: IsHeader, encoding: str
) -> duckdb.DuckDBPyRelation:
    """DuckDB itself reads only UTF-8, plain or in gzip or zstd, so other text goes through a temporary copy."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.csv")
        with io.TextIOWrapper(_opened(file), encoding) as text, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(text, target)
        _csv(connection, copy, is_header).create("cells")
    return connection.table("cells")


def _opened(file: Path) -> IO[bytes]:
    if file.suffix.lower() != ".zip":
        return lzma.open(file) if file.suffix.lower() == ".xz" else pa.input_stream(file)
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise ValueError(
                f"{file.name} must hold one CSV file, but holds {listed(names) or 'none'}. Unpack it first."
            )
        return archive.open(names[0])


def _workbook(file: Path, sheet: str | int | None, decimal: str) -> pa.Table:
    from python_calamine import SheetVisibleEnum

    with pd.ExcelFile(file, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        shown = [one.name for one in book.book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
        if sheet is None and len(shown) > 1:
            tell(f"Reading the first of the sheets {listed(shown)}. Choose another with sheet=.")
        if sheet is not None and sheet not in (*names, *range(len(names))):
            raise ValueError(f"{file.name} has no sheet {sheet!r}. Its sheets are {listed(names)}.")
        sheet = next(iter(shown), 0) if sheet is None else sheet
        cells = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False)
    texts = {name: [_cell_text(cell, decimal) for cell in cells[name]] for name in cells} or {0: []}
    return pa.table({f"column{name}": pa.array(text, pa.string()) for name, text in texts.items()})


def _cell_text(cell: object, decimal: str) -> str:
    text = str(cell)
    if not isinstance(cell, float):
        return text
    # A fourth decimal keeps the number 1.234 from being read as a thousand.
    return (text + "0" if re.search(r"\.\d{3}$", text) else text).replace(".", decimal)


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
    frame = stored(frame) if lazy else frame.with_row_index("_row").with_columns(nw.col("_row") + 1)
    frame = frame.filter(~nw.all_horizontal(nw.col(*cells.columns).is_null(), ignore_nulls=True))
    if file.suffix.lower() not in _WORKBOOKS:
        _refuse_swallowed_rows(frame, cells.columns, sum(map(bool, header)), file)
    frame = _without_repeated_header(frame, dict(zip(cells.columns, header, strict=True)))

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


def _refuse_swallowed_rows(frame: Frame, columns: list[str], width: int, file: Path) -> None:
    """A quote left open takes the rows below it into its cell. That is valid CSV, so only the content shows it."""
    broken = aggregate(frame, **{name: count_of(nw.col(name).str.contains("\n", literal=True)) for name in columns})
    separators = rf"(?:[,;|\t][^,;|\t]*){{{min(max(width - 1, 1), 100)}}}"
    for name in filter(broken.get, columns):
        cell = nw.col(name).fill_null("")
        holds_row = cell.str.contains(_DATE_CELL) | cell.str.contains(r"\n[^\n]*[,;|\t]\d+[,;|\t]\d+[,;|\t\n]")
        swallowed = cell.str.contains("\n", literal=True) & cell.str.contains(separators) & holds_row
        fix = 'Close or remove the quote ("), or those rows would be lost.'
        refuse_where(frame, swallowed, f"In {file.name}, an open quote takes in the rows below it", value=name, fix=fix)


def _without_repeated_header(frame: Frame, header: dict[str, str]) -> Frame:
    """Exports that were joined end to end have a header each."""
    same = [nw.col(old).fill_null("").str.strip_chars('\ufeff"') == name for old, name in header.items() if name]
    is_header = nw.all_horizontal(same, ignore_nulls=True)
    if not (count := aggregate(frame, count=count_of(is_header))["count"]):
        return frame
    tell(f"Skipped {counted(count, 'row')} with the header again.")
    return frame.filter(~is_header)

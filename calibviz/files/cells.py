"""From the bytes of a CSV, TSV or xlsx file to rows of cells, within stated limits."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

MAX_BYTES = 10_000_000
MAX_UNPACKED_BYTES = 30_000_000
MAX_ROWS = 100_000
MAX_COLUMNS = 1_000
MAX_CELLS = 2_000_000

# A file of one column splits equally well on each. The comma is last so that its decimal commas stay whole.
DELIMITERS = (";", "\t", "|", ",")
_SPREADSHEET_ROWS = 2**20  # empty but formatted rows can reach a sheet's end

Cell = str | float
Row = tuple[int, list[Cell]]  # the row's number as a spreadsheet shows it, and its cells


class OverLimit(ValueError):
    """A file is larger than the stated limits."""


class BadQuotes(ValueError):
    """Quotation marks do not pair up."""


def check_size(size: int) -> None:
    """Refuse a file of `size` bytes if it is over the limit."""
    if size > MAX_BYTES:
        raise OverLimit(f"The file is over the limit of {MAX_BYTES / 1e6:g} MB. Remove what is not needed.")


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def as_text(data: bytes) -> str:
    # A byte that is not UTF-8 does no harm in a title or a note, and is reported in a name or a number.
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError('This is neither UTF-8 text nor an xlsx workbook. Save it as "CSV UTF-8" or xlsx.')
    return text


def text_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows of delimited text that are not empty."""
    lines = chain(io.StringIO(text, newline=""), ["\n"])
    return _filled(_records(lines, delimiter))


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    number, cells = 0, []
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            number += 1
            yield cells
    except csv.Error as error:
        raise BadQuotes(f"Row {number + 1} cannot be read ({error}). Check its quotation marks.") from None
    if cells:  # the empty last line was swallowed, and with it every row since the quotation mark
        raise BadQuotes(f"Row {number} opens a quotation mark that is never closed. Close or remove it.")


def workbook_sheets(data: bytes) -> dict[str, list[Row]]:
    """The rows that are not empty, for each sheet."""
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED_BYTES:
            raise OverLimit(
                f"The workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB. "
                "Save the one sheet that is needed as CSV."
            )
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            return {title: list(_filled(rows)) for title, rows in _sheets(data)}
    except OverLimit:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile and the XML parser raise
        raise ValueError("This is not a readable xlsx workbook. Save it again as xlsx or CSV.") from error


def _sheets(data: bytes) -> Iterator[tuple[str, Iterator[list[Cell]]]]:
    import openpyxl  # slow to import, and most files are text

    # A formula that was never calculated has no value, and a row of them would pass for an empty row.
    books = [openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False)]
    for values, formulas in zip(*(book.worksheets for book in books), strict=True):
        values.reset_dimensions()  # some programs declare fewer rows than they write
        formulas.reset_dimensions()
        rows = zip(values.values, formulas.values, strict=True)
        yield values.title, (list(map(_cell, *pair)) for pair in rows)


def _cell(value: object, formula: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return str(value if value is not None else formula or "")


def _filled(rows: Iterable[Sequence[Cell]]) -> Iterator[Row]:
    count = total = 0
    for number, cells in enumerate(rows, start=1):
        stripped = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
        filled = any(cell != "" for cell in stripped)
        count, total = count + filled, total + len(cells)
        too_long = count > MAX_ROWS + 1 or number > _SPREADSHEET_ROWS + 1  # one is the header
        if too_long or len(cells) > MAX_COLUMNS or total > MAX_CELLS:
            raise OverLimit(
                f"Row {number:,} is past the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns "
                f"or {MAX_CELLS:,} cells. Remove what is not needed."
            )
        if filled:
            yield number, stripped

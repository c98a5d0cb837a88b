"""Reading named columns of numbers from a file, and writing them."""

import csv
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from calibviz.files import cells
from calibviz.files.cells import Cell, Row
from calibviz.files.columns import candidates, folded, match_columns, quoted
from calibviz.files.numbers import MARKS, Notation, readings

_HEADER_WITHIN = 200  # rows of title and notes
_FAILED = {"failed", "nan", "-nan", "na", "n/a", "#n/a"}
_TEXT_MARK = "'"  # in front of a name, stops a spreadsheet from taking it for a formula, number or date


def read_table(
    source: str | os.PathLike[str] | bytes,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    may_fail: Sequence[str] = (),
    decimal: str | None = None,
    name: str | None = None,
) -> pd.DataFrame:
    """Read `columns`, and those of `optional` that are there, from a CSV, TSV or xlsx file.

    Args:
        source: A path, or the file's bytes.
        may_fail: Columns in which "failed" or "nan" marks a failed run, and is read as NaN.
        decimal: "." or ",". Needed only where a number such as 1,234 could be read two ways.
        name: What to call the file in messages.

    Returns:
        Floats, under the names as they were asked for. Whatever cannot be read for certain is a ValueError
        that gives the row and the column.
    """
    if decimal not in (None, *MARKS):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if not isinstance(source, bytes | bytearray | memoryview):
        name = name or Path(source).name
        with open(source, "rb") as file:
            source = file.read(cells.MAX_BYTES + 1)
    try:
        cells.check_size(len(source))
        header, rows, usual = _locate(bytes(source), columns)
        asked = [*columns, *optional]
        wanted = [*columns, *(column for column in optional if candidates(header, column, asked))]
        positions = match_columns(header, wanted)
        if not rows:
            raise ValueError("There are no rows under the header.")
        table = [(number, [row[i] if i < len(row) else "" for i in positions]) for number, row in rows]
        notation = Notation((cell for _, row in table for cell in row), decimal, usual)
        values = [
            [_value(cell, notation, number, column, may_fail) for cell, column in zip(row, wanted, strict=True)]
            for number, row in table
        ]
    except ValueError as error:
        raise ValueError(f"{name}: {error}" if name else str(error)) from error.__cause__
    return pd.DataFrame(values, columns=wanted, dtype=float)


def write_table(table: pd.DataFrame, *, to_fill: Sequence[str] = ()) -> bytes:
    """CSV that `read_table` reads back exactly, and whose names stay text in spreadsheets.

    NaN is written as "nan". `to_fill` names empty columns to add, for results to be entered in.
    """
    names = [str(name) for name in (*table.columns, *to_fill)]
    header = pd.DataFrame(columns=[name if name[:1].isalpha() else _TEXT_MARK + name for name in names])
    body = table.astype(float).assign(**dict.fromkeys(to_fill, ""))
    text = header.to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n")
    text += body.to_csv(index=False, header=False, na_rep="nan", lineterminator="\r\n")
    return text.encode("utf-8-sig")  # without the mark, Excel garbles names such as θ


def _value(cell: Cell, notation: Notation, row: int, column: str, may_fail: Sequence[str]) -> float:
    try:
        if column in may_fail and folded(cell) in _FAILED:
            return math.nan
        if cell == "":
            advice = ', write "failed" for a failed run,' if column in may_fail else ""
            raise ValueError(f"the cell is empty. Fill it in{advice} or remove the row.")
        return notation.value(cell)
    except ValueError as error:
        raise ValueError(f"Row {row}, column {quoted(column)}: {error}") from None


def _locate(data: bytes, columns: Sequence[str]) -> tuple[list[str], list[Row], str | None]:
    """The header, the rows under it, and the decimal mark that is usual in this kind of file."""
    if cells.is_workbook(data):
        sheets = cells.workbook_sheets(data)
        scores = {title: _find_header(rows, columns)[0] for title, rows in sheets.items()}
        if len(complete := [title for title, score in scores.items() if score[0] == len(columns)]) > 1:
            raise ValueError(f"The sheets {quoted(complete)} all have these columns. Save one of them alone.")
        return *_split(sheets[max(scores, key=scores.__getitem__)] if sheets else [], columns), None
    text = cells.as_text(data)
    delimiter = max(cells.DELIMITERS, key=lambda mark: _find_header(cells.text_rows(text, mark), columns)[0])
    header, rows = _split(list(cells.text_rows(text, delimiter)), columns)
    shortest = min((len(row) for _, row in rows), default=0)
    for number, row in rows:
        # An extra cell shifts its neighbours into the wrong columns. A delimiter ending every row does not.
        if any(row[len(header) :]) or len(row) > max(len(header), shortest):
            raise ValueError(
                f"Row {number} has {len(row)} cells but the header has {len(header)}. Name every column, and "
                f"put quotation marks round a cell that contains {delimiter!r}."
            )
    return header, rows, "." if delimiter == "," or len(header) == 1 else None


def _find_header(rows: Iterable[Row], columns: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the likeliest header fits (names found, then width), and its index among the rows."""
    keys = [folded(column) for column in columns]
    best, index = (0, 0), 0
    with suppress(cells.BadQuotes):  # likely under a wrong delimiter; the right one is read again
        for i, (_, row) in enumerate(islice(rows, _HEADER_WITHIN)):
            present = set(map(folded, _names(row)))
            if (score := (sum(key in present for key in keys), len(row))) > best:
                best, index = score, i
            if best[0] == len(keys):
                break
    return best, index


def _split(rows: list[Row], columns: Sequence[str]) -> tuple[list[str], list[Row]]:
    if not rows:
        raise ValueError("The file is empty.")
    index = _find_header(rows, columns)[1]
    header_number, header = rows[index]
    for number, row in rows[:index]:
        if len(row) == len(header) and all(not isinstance(cell, str) or readings(cell) for cell in row):
            raise ValueError(f"Row {number} has data above the header in row {header_number}. Move the header up.")
    return _names(header), rows[index + 1 :]


def _names(row: list[Cell]) -> list[str]:
    return [cell.removeprefix(_TEXT_MARK) if isinstance(cell, str) else f"{cell:g}" for cell in row]

"""A file as rows of text, in each way that it could be meant: by sheet, or by delimiter."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path

from photopeak.errors import RefusalError

MAX_BYTES = 200_000_000
MAX_ROWS = 1_048_576  # Excel's own limit
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SAVE_AGAIN = "Save it as CSV or .xlsx, without a password."


@dataclass(frozen=True)
class Grid:
    rows: Iterator[list[str]]
    sheet: str = ""
    delimiter: str = ""


def grids_of(path: Path) -> list[Grid]:
    try:
        _check_size(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise RefusalError(
            f"Cannot read {path}: {error.strerror}.", "Name a CSV or Excel file."
        ) from None
    if data.startswith(_OLD_EXCEL):
        raise RefusalError(f"{path} is an old or protected Excel file.", _SAVE_AGAIN)
    return _sheets(path, data) if data.startswith(_ZIP) else _delimited(path, data)


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise RefusalError(f"{path} holds over {MAX_BYTES // 10**6} MB.", "Split the table.")


def _delimited(path: Path, data: bytes) -> list[Grid]:
    from charset_normalizer import from_bytes

    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise RefusalError(f"{path} is not text or an Excel workbook.", _SAVE_AGAIN)
    utf_8 = str(text).encode()  # decoded as it is read, so a wrong delimiter costs little
    return [Grid(_split(path, utf_8, mark), delimiter=mark) for mark in ",;\t|"]


def _split(path: Path, utf_8: bytes, delimiter: str) -> Iterator[list[str]]:
    # Strict, or one unclosed quote would swallow every later row unnoticed.
    lines = io.TextIOWrapper(io.BytesIO(utf_8), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise RefusalError(
            f"{path} cannot be split into cells, at or before line {reader.line_num}: {error}.",
            "Look for a quotation mark that is not closed.",
        ) from None


def _sheets(path: Path, data: bytes) -> list[Grid]:
    import openpyxl

    try:
        _check_size(
            path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).filelist)
        )
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            grids = []
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs record them wrongly
                    grids.append(Grid(iter(list(map(_texts, sheet.values))), sheet=sheet.title))
            return grids
    except RefusalError:
        raise
    except Exception as error:  # a damaged workbook raises from zip, XML and openpyxl alike
        raise RefusalError(f"{path} is not a readable workbook: {error}.", _SAVE_AGAIN) from None


def _texts(values: Iterable[object]) -> list[str]:
    return [_text(value) for value in values]


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel shows
    if isinstance(value, datetime):
        return (value.date() if value.time() == time() else value).isoformat()
    return "" if value is None else str(value)

"""What one typed cell means. A parser raises ValueError, with words fit to show."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2013\u2014\u2212", "-"))
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "unknown", "missing", "?"}
_YES = {"yes", "y", "true", "t", "1", "1.0", "1,0", "+", "positive", "pos", "x", "\u2713"}
_NO = {"no", "n", "false", "f", "0", "0.0", "0,0", "-", "negative", "neg"}

_PLAIN = re.compile(r"[+-]?([0-9]{1,20}[.,]?[0-9]{0,20}|[.,][0-9]{1,20})(e[+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([., '])[0-9]{3}(\1[0-9]{3}){0,5}((?!\1)[.,][0-9]+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?:[t ].*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?: .*)?")
_WITH_MONTH_NAME = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")


def plain(text: str) -> str:
    """Lower case, with typographic spaces, dashes and digits made ordinary."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_DASHES)
    return text.casefold().strip()


def key_of(text: str) -> str:
    """Letters and digits only, so that 'Right-Upper' and 'right_upper' are the same."""
    return "".join(filter(str.isalnum, plain(text)))


def is_missing(text: str) -> bool:
    return plain(text) in _MISSING


def parse_yes_no(text: str) -> bool:
    word = plain(text)
    if word not in _YES and word not in _NO:
        raise ValueError(f"{text!r:.60} is neither yes nor no")
    return word in _YES


def parse_number(text: str, decimal_marks: str = "") -> Decimal:
    """`decimal_marks` are those that the number's neighbours use; they settle '1,234'."""
    typed = plain(text)
    if either_way := _EITHER_WAY.fullmatch(typed):
        mark = either_way[1]
        if (decimal_marks or ".") == mark:
            return Decimal(typed.replace(",", "."))
        if decimal_marks == ".":
            return Decimal(typed.replace(",", ""))
        raise ValueError(f"{text!r} is ambiguous: its {mark!r} may mark decimals or thousands")
    if _PLAIN.fullmatch(typed):
        return Decimal(typed.replace(",", "."))
    if grouped := _GROUPED.fullmatch(typed):
        return Decimal(typed.replace(grouped[1], "").replace(",", "."))
    raise ValueError(f"{text!r:.60} is not a number")


def decimal_mark_of(text: str) -> str:
    """The mark that this cell shows beyond doubt to be its decimal mark, or ''."""
    number = text.split(" ", 1)[0]
    if not _PLAIN.fullmatch(number) or _EITHER_WAY.fullmatch(number):
        return ""
    return "," if "," in number else "." if "." in number else ""


def parse_date(text: str, day_first: bool | None = None) -> date:
    """Without `day_first`, 01/02/2024 is refused. Dates with dots put the day first."""
    if match := _YEAR_FIRST.fullmatch(plain(text)):
        year, month, day = int(match[1]), int(match[3]), int(match[4])
    elif match := _YEAR_LAST.fullmatch(plain(text)):
        day, month, year = int(match[1]), int(match[3]), int(match[4])
        if day_first is None:
            day_first = day_comes_first(text)
        if day_first is None and day != month:
            raise ValueError(f"{text!r:.60} is ambiguous: write it as year-month-day")
        if not day_first:
            day, month = month, day
    else:
        for form in _WITH_MONTH_NAME:
            with suppress(ValueError):
                return datetime.strptime(plain(text), form).date()
        raise ValueError(f"{text!r:.60} is not a date such as 2024-03-14")
    try:
        return date(year, month, day)
    except ValueError:
        raise ValueError(f"{text!r:.60} is not a day in the calendar") from None


def day_comes_first(text: str) -> bool | None:
    """What this date shows of its table's order, if anything."""
    match = _YEAR_LAST.fullmatch(plain(text))
    if match and (match[2] == "." or int(match[1]) > 12):
        return True
    return False if match and int(match[3]) > 12 else None

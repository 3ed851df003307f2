"""A long table repeats itself, so it pays to work on each distinct value once."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class _Memo(dict[Any, _Result]):
    """Unlike `functools.cache`, it builds no key for a value that it has already seen."""

    def __init__(self, function: Callable[[Any], _Result]) -> None:
        self._function = function

    def __missing__(self, key: object) -> _Result:
        result = self[key] = self._function(key)
        return result


def by_distinct(function: Callable[..., _Result], *columns: Sequence[Any]) -> list[_Result]:
    """As `map`, for a function whose result is the same for equal values."""
    if columns[0] and all(map(_is_constant, columns)):
        return [function(*(column[0] for column in columns))] * len(columns[0])
    if len(columns) == 1:
        return list(map(_Memo(function).__getitem__, columns[0]))
    return list(map(_Memo(lambda row: function(*row)).__getitem__, zip(*columns, strict=True)))


def _is_constant(column: Sequence[Any]) -> bool:
    return column[0] is column[-1] and column.count(column[0]) == len(column)

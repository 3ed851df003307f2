"""Which text is known to name nobody: what is wholly in Photopeak's own or technical words."""

import re
import tomllib
from functools import cache
from pathlib import Path

from pydicom.datadict import keyword_dict

WITHHELD = "(withheld)"
_QUOTED = re.compile(r'"[^"]*"')
_FIGURE = re.compile(
    r"-?(0|[1-9]\d{0,3}|\d{1,3}(,\d{3})+)(\.\d{1,6})?%?|\d\d:\d\d(:\d\d)?|[\dA-F]{4},[\dA-F]{4}|[=/+-]?"
)
"""A measure, a time of day, a tag or an operator; never a date, or a number as IDs have them."""
_LIKE_AN_ID_OR_DATE = re.compile(r"\d{5}|(19|20)\d\d|\d\W+\d+\W+\d")
_LETTERS = re.compile(r"[^\W\d_]+")


def own_words(text: str) -> str:
    """The text, without what it quotes, if all the rest is Photopeak's own words; else ""."""
    text = re.sub(r'(series \d+) "…"', r"\1", _QUOTED.sub('"…"', text))
    words = (word.strip("(),;:.") for word in text.split())
    is_own = all(w in _listed("own") or w in keyword_dict or _FIGURE.fullmatch(w) for w in words)
    return text if is_own else ""


def is_technical(text: str, kind: str) -> bool:
    """Whether it is made of terms of this kind and short numbers, as "PSF+TOF 3i21s" is."""
    words = _LETTERS.findall(text)
    return bool(words) and words == terms_in(text, kind) and not _LIKE_AN_ID_OR_DATE.search(text)


def terms_in(text: str, kind: str) -> list[str]:
    return [word for word in _LETTERS.findall(text) if word.casefold() in _listed(kind)]


@cache
def _listed(kind: str) -> frozenset[str]:
    lists = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))
    return frozenset(lists[kind].split())

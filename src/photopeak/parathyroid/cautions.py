"""When the rule gives no probability, and when it gives one with a note."""

import re

from photopeak.errors import RefusalError
from photopeak.parathyroid.labs import Level
from photopeak.tables import key_of

CONTEXTS = {
    "re-operation": "re-operation",
    "renal": "renal disease",
    "familial": "familial disease",
    "ectopic": "an ectopic gland",
    "child": "a child",
}
CONTEXT_SYNONYMS = {
    "re-operation": ("reop", "redo", "re-operative", "previous neck surgery", "prior neck surgery"),
    "renal": ("renal disease", "renal failure", "kidney disease", "ckd", "dialysis"),
    "familial": ("familial disease", "men1", "men2", "men2a"),
    "ectopic": ("ectopic gland",),
    "child": ("paediatric", "pediatric"),
}
_NO_CONTEXT = ("", "none", "nil", "no", "0")
_ADULT_YEARS = 18
_BY_KEY = {key_of(word): name for name in CONTEXTS for word in (name, *CONTEXT_SYNONYMS[name])}
_CONFIRM = "confirm the diagnosis of primary hyperparathyroidism first."


def parse_contexts(text: str) -> frozenset[str]:
    words = [word for word in re.split("[,;]", text) if key_of(word) not in _NO_CONTEXT]
    if unknown := [word.strip() for word in words if key_of(word) not in _BY_KEY]:
        raise RefusalError(
            f"{unknown[0]!r:.60} is not a context.", f"Write {', '.join(CONTEXTS)} or none."
        )
    return frozenset(_BY_KEY[key_of(word)] for word in words)


def with_age(contexts: frozenset[str], age: float | None) -> frozenset[str]:
    return contexts | {"child"} if age is not None and age < _ADULT_YEARS else contexts


def reason_to_withhold(calcium: Level, pth: Level, given: frozenset[str], age: float | None) -> str:
    """Empty if the rule applies."""
    reasons = []
    if pth == "low":
        reasons.append(f"PTH is under 20 pg/mL: {_CONFIRM}")
    elif calcium == "low":
        reasons.append(f"Calcium is below the normal range: {_CONFIRM}")
    elif calcium == pth == "normal":
        reasons.append(f"Calcium and PTH are both normal: {_CONFIRM}")
    if contexts := with_age(given, age):
        named = " or ".join(words for name, words in CONTEXTS.items() if name in contexts)
        reasons.append(f"The rule was not separately validated for {named}.")
    return " ".join(reasons)


def calcium_notes(calcium: Level) -> tuple[str, ...]:
    """For a patient whom the rule does score."""
    if calcium == "normal":
        return ("Calcium is normal and PTH is high: this assumes that no secondary cause exists.",)
    if calcium == "very high":
        return ("Calcium is 14 mg/dL or more: severe, and far above most patients in the paper.",)
    return ()

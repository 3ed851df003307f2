"""The studies, with those that most need a physician first."""

from typing import Literal, get_args

from photopeak.imaging import StudyInfo
from photopeak.records import Record
from photopeak.server.storage import exports, search
from photopeak.server.storage.store import Database, Moment

Category = Literal[
    "identity",
    "problem",
    "lesions",
    "review",
    "no_findings",
    "in_progress",
    "signed",
    "not_applicable",
]
"""In the worklist's order."""
State = Literal[
    "receiving", "waiting", "queued", "analysing", "done", "refused", "failed", "not_applicable"
]
Show = Literal["all", "unsigned", "undelivered", "fetched"] | Category
"""`unsigned` is what is still to be read. Only a search finds the `fetched` among `all`."""

_RANK = " ".join(f"WHEN '{name}' THEN {rank}" for rank, name in enumerate(get_args(Category)))
_UNDELIVERED = f"id IN (SELECT study_id FROM exports WHERE {exports.UNDELIVERED})"
_FILTERS = {
    "all": "NOT is_fetched",
    "fetched": "is_fetched",
    "unsigned": "NOT is_fetched AND category NOT IN ('signed', 'not_applicable')",
    "undelivered": _UNDELIVERED,
}
_FILTERS |= {name: f"NOT is_fetched AND category = '{name}'" for name in get_args(Category)}
_LONGEST_LABEL = 200


class WorklistRow(Record):
    id: str
    patient_name: str
    patient_id: str
    accession: str
    date: str
    description: str
    received_at: Moment
    is_fetched: bool
    """It came from the archive as another study's prior, and is not there to be read."""
    category: Category
    state: State
    message: str
    """Why it waits, was refused, failed, or is not applicable."""
    version: int | None
    summary: str
    """That version's verdict, after review."""
    response: str | None
    """By PERCIST, if it has been compared with a prior."""
    notice: str
    """What has become of its prior since the sign-off. Unseen, it puts it among those to read."""
    delivery: exports.State | None
    """Of the export that stands, if there is one."""
    is_outdated_at_destination: bool
    """The last results that went there are superseded, and nothing has replaced them yet."""
    account: exports.Account


class Worklist(Record):
    studies: list[WorklistRow]
    total: int
    """That match, on all pages."""
    counts: dict[str, int]
    """Of all studies by category, apart from the `fetched`, and of the `undelivered`."""


def labels(study: StudyInfo) -> dict[str, str]:
    """The columns that name a study."""
    named = {
        "patient_name": study.patient_name,
        "patient_id": study.patient_id,
        "accession": study.accession_number,
        "date": study.date,
        "description": study.description,
    }
    named = {column: text[:_LONGEST_LABEL] for column, text in named.items()}
    words = (named[column] for column in ("patient_name", "patient_id", "accession", "description"))
    return named | {"search": search.terms(*words)}


def worklist(database: Database, sought: str, show: Show, offset: int, limit: int) -> Worklist:
    # Whoever types a whole ID means that patient, and none whose longer ID holds it.
    found = search.exactly(sought)
    if not database.execute(f"SELECT 1 FROM studies WHERE {found.sql}", found.values).fetchone():
        found = search.by_words(sought)
    among = "1" if show == "all" and sought.strip() else _FILTERS[show]
    where, words = f"{among} AND {found.sql}", found.values
    order = f"is_fetched, CASE category {_RANK} END, received_at DESC, id"
    rows = database.execute(
        "SELECT * FROM listed WHERE id IN "
        f"(SELECT id FROM studies WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?) "
        f"ORDER BY {order}",
        (*words, limit, offset),
    )
    counts = database.execute(
        "SELECT category, count(*) FROM studies WHERE is_fetched = 0 GROUP BY category "
        "UNION ALL SELECT 'fetched', count(*) FROM studies WHERE is_fetched = 1 "
        f"UNION ALL SELECT 'undelivered', count(*) FROM studies WHERE {_UNDELIVERED}"
    )
    return Worklist(
        studies=[WorklistRow(**row, account=exports.account(database, row["id"])) for row in rows],
        total=database.execute(f"SELECT count(*) FROM studies WHERE {where}", words).fetchone()[0],
        counts=dict.fromkeys(get_args(Category), 0) | dict(map(tuple, counts)),
    )

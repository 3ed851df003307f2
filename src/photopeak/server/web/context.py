"""What every route is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, ConfigDict

from photopeak.records import Record
from photopeak.server.settings import Settings
from photopeak.server.storage.desk import Desk
from photopeak.server.storage.store import Store

LARGEST_NUMBER = 2**31
Number = Annotated[int, Path(ge=1, lt=LARGEST_NUMBER)]
Seen = Annotated[
    int | None,
    Query(
        ge=0,
        lt=LARGEST_NUMBER,
        description="The one that you saw. If a colleague's work would be lost, the answer is 409.",
    ),
]


class Body(BaseModel):
    """A misspelt field is refused, since ignoring it would look like success."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)


class Refusal(Record):
    cause: str
    remedy: str


@dataclass(frozen=True)
class UserVisit:
    store: Store
    settings: Settings
    user: str

    @contextmanager
    def desk(self, study_id: str, version: int, revision: int | None) -> Iterator[Desk]:
        with self.store.writing() as database:
            yield Desk(self.store, database, study_id, version, self.user, revision)


async def _visit(request: Request) -> UserVisit:
    return UserVisit(request.app.state.store, request.app.state.settings, request.state.user)


Visiting = Annotated[UserVisit, Depends(_visit)]

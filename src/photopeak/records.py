"""The base of everything that is stored as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Built on first use, since no command needs them all.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

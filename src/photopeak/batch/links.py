"""The table that leads from pseudonyms back to patients."""

from pathlib import Path

from photopeak.batch.finding import studies_in
from photopeak.batch.given import StudyNames, read_overrides
from photopeak.batch.pools import open_pool
from photopeak.errors import RefusalError, shown_name
from photopeak.files import Destination, key_ids_in
from photopeak.pseudonyms import read_key
from photopeak.tables import write_table

_SHOWN = ("study_uid", "patient_id", "date")
_COLUMNS = (*_SHOWN, *(f"true_{name}" for name in _SHOWN), "source")


def link_pseudonyms(
    key: str | Path, archive: str | Path, out: str | Path, overrides: str | Path | None = None
) -> int:
    """How many studies of `archive` it lists in the table `out`, each beside its pseudonyms.

    `overrides` is the batch's table, if that named the patients of NIfTI studies.
    """
    secret, out = read_key(key), Path(out).absolute()
    if shared := [folder for folder in out.resolve().parents if any(key_ids_in(folder))]:
        cause = f"The table names patients, and {shared[0]} holds outputs that are to be shared."
        raise RefusalError(cause, "Choose another {field}.", "conflict", "out")
    table = Destination(out.parent, out.name, secret.id, inputs=[Path(key)])
    table.check(out.name)
    with open_pool(None, None) as pool:
        studies = studies_in(Path(archive), pool)
    given = read_overrides(Path(overrides), StudyNames(studies, secret)) if overrides else {}
    rows = []
    for study in (given[one.name].study if one.name in given else one for one in studies):
        both = (study.info_under(secret), study.info)
        rows.append([*(getattr(i, name) for i in both for name in _SHOWN), shown_name(study.place)])
    with table.staged() as stage:
        write_table(stage / out.name, _COLUMNS, rows)
    return len(rows)

"""Finding a patient's last PET/CT in the site's archive, and retrieving it."""

import io
import re
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.status import code_to_category

from photopeak.errors import RefusalError
from photopeak.imaging import File, iso_date
from photopeak.server.logs import log
from photopeak.server.settings import ArchiveSettings
from photopeak.server.storage import audit, deletion, fetches
from photopeak.server.storage.store import DiskFullError, NotFoundError
from photopeak.server.storage.versions import Version, study_row
from photopeak.server.transport.connections import Line, PeerError
from photopeak.server.transport.intake import Intake
from photopeak.server.transport.node import LOSSLESS, TIMEOUTS_AN_IMAGE

_FIND, _MOVE, _GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
"""Of the Study Root model."""
_SCANS = (
    *(uid.PositronEmissionTomographyImageStorage, uid.CTImageStorage),
    *(uid.EnhancedPETImageStorage, uid.EnhancedCTImageStorage),
    *(uid.LegacyConvertedEnhancedPETImageStorage, uid.LegacyConvertedEnhancedCTImageStorage),
)
_UNSAFE_ID = re.compile(r"[*?\\\x00-\x1f]|.{65}")
"""DICOM has no way to quote a wildcard, or the backslash that parts values."""
_UID = re.compile(r"[0-9.]{1,64}")
_MOST_ANSWERS, _MOST_PASSED_OVER, _MOST_SCREENSHOTS = 2000, 3, 4
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _MOST_ATTEMPTS = 5, 1800, 16
_UNKNOWN_DESTINATION, _NOT_STORED = 0xA801, 0xC000


@dataclass(frozen=True, order=True)
class _Held:
    """A study that the archive holds."""

    date: str
    time: str
    uid: str
    modalities: frozenset[str]
    """Empty if the archive does not say."""

    def may_hold(self, modality: str) -> bool:
        return not self.modalities or modality in self.modalities


class Fetcher:
    def __init__(self, intake: Intake, archive: ArchiveSettings) -> None:
        self._intake, self._store, self._archive = intake, intake.store, archive
        self._node = intake.settings.dicom
        self._line = Line(self._node, archive)

    def step(self) -> bool:
        """Whether there was work. It has a thread of its own, so nothing else waits for it."""
        fetch = fetches.next_due(self._store)
        if fetch is None:
            return False
        try:
            self._record(fetch, "done", self._fetch(fetch))
        except NotFoundError:  # Its study was deleted meanwhile, and the fetch with it.
            pass
        except Exception as error:  # Whatever it is, the fetches behind this one must get a turn.
            self._record_failure(fetch, error)
        return True

    def stop(self) -> None:
        self._line.watchdog.cut()

    def _fetch(self, fetch: sqlite3.Row) -> str:
        """What came of it, in words."""
        title, patient_id = self._archive.ae_title, fetch["patient_id"]
        with self._store.reading() as database:
            number = study_row(database, fetch["study_id"])["version"]
            own = Version.load(database, fetch["study_id"], number).result.study
        if not patient_id or not re.fullmatch(r"\d{4}-\d\d-\d\d", own.date):
            return f"{title} was not asked for a prior: the study has no patient ID or no date."
        if _UNSAFE_ID.search(patient_id):
            return f"{title} was not asked for a prior: the patient ID could match other patients."
        with self._line.call([build_context(_FIND)]) as link:
            held = sorted(set(self._studies(link, patient_id, own.date)), reverse=True)
            earlier = [one for one in held if one.date < own.date]
            study, series = self._choose(link, fetch, earlier, held)
        if study is None:
            return f"{title} holds no earlier FDG PET/CT of this patient."
        if not series:
            return f"The last PET/CT in {title}, of {study.date}, is here."
        with self._store.writing() as database:
            fetches.want(database, fetch, series.values())
            text = f"The PET/CT of {study.date} is coming from {title}."
            fetches.save(database, fetch, "retrieving", text, fetch["due_at"])
        self._retrieve(series)
        with self._store.writing() as database:
            for study_uid in set(series.values()):
                fetches.complete(database, study_uid)
        return f"The PET/CT of {study.date} was retrieved from {title}."

    def _studies(self, link: Association, patient_id: str, latest: str) -> Iterator[_Held]:
        """Archives match loosely, such as without case, so each answer is checked."""
        query = _identifier("STUDY", PatientID=patient_id, StudyDate=f"-{latest.replace('-', '')}")
        query.StudyInstanceUID = query.StudyTime = query.ModalitiesInStudy = ""
        if not patient_id.isascii():
            query.SpecificCharacterSet = "ISO_IR 192"
        for answer in self._find(link, query):
            date, study_uid = (
                iso_date(_text(answer, "StudyDate")),
                _text(answer, "StudyInstanceUID"),
            )
            if _text(answer, "PatientID") == patient_id and date and _UID.fullmatch(study_uid):
                clock = re.sub(r"^(\d\d):?(\d\d).*", r"\1:\2", _text(answer, "StudyTime"))
                modalities = re.findall(r"[A-Z]+", _text(answer, "ModalitiesInStudy"))
                yield _Held(date, clock, study_uid, frozenset(modalities))

    def _choose(
        self, link: Association, fetch: sqlite3.Row, earlier: list[_Held], held: list[_Held]
    ) -> tuple[_Held | None, dict[str, str]]:
        """The latest PET/CT, and the study UID of each series that is still to be retrieved."""
        passed_over = 0
        for study in (one for one in earlier if one.may_hold("PT")):
            here = self._store.rows(
                f"SELECT id, state, {fetches.IS_ARRIVING} AS is_arriving "
                "FROM parts JOIN studies ON id = study_id WHERE study_uid = ? AND modality = 'PT'",
                study.uid,
            )
            if here and here[0]["id"] == fetch["study_id"]:
                continue
            if here and here[0]["state"] == "not_applicable":
                if (passed_over := passed_over + 1) == _MOST_PASSED_OVER:
                    break
            elif here and not here[0]["is_arriving"]:
                return study, {}
            elif pets := self._series(link, study, "PT"):
                cts = self._series(link, study, "CT")
                # Some sites file a PET and its CT under two study UIDs.
                for other in () if cts else held:
                    if other.date == study.date and other != study and other.may_hold("CT"):
                        cts |= self._series(link, other, "CT")
                if cts:
                    return study, pets | cts
        return None, {}

    def _series(self, link: Association, study: _Held, modality: str) -> dict[str, str]:
        query = _identifier("SERIES", StudyInstanceUID=study.uid, Modality=modality)
        query.SeriesInstanceUID = ""
        return {
            _text(answer, "SeriesInstanceUID"): study.uid
            for answer in self._find(link, query)
            if _text(answer, "Modality") == modality
            and _text(answer, "StudyInstanceUID") in ("", study.uid)
            and _UID.fullmatch(_text(answer, "SeriesInstanceUID"))
        }

    def _find(self, link: Association, query: Dataset) -> list[Dataset]:
        self._line.watchdog.allow(self._node.timeout_seconds)
        *matches, (status, _) = islice(link.send_c_find(query, _FIND), _MOST_ANSWERS + 1)
        if len(matches) == _MOST_ANSWERS:
            self._line.watchdog.cut()
            raise PeerError(f"it gave over {_MOST_ANSWERS:,} answers for one patient")
        _check(status, "the search")
        return [answer for _, answer in matches if answer is not None]

    def _retrieve(self, series: dict[str, str]) -> None:
        """By C-GET if the archive can, which needs no setting on its side, and else by C-MOVE."""
        self._intake.check_room(0)
        if self._archive.retrieve != "move":
            try:
                return self._get(series)
            except PeerError:
                if self._archive.retrieve == "get":
                    raise
        with self._line.call([build_context(_MOVE)], self._patience_s) as link:
            for identifier in _identifiers(series):
                self._follow(link.send_c_move(identifier, self._node.ae_title, _MOVE))
        return None

    def _get(self, series: dict[str, str]) -> None:
        def store(event: evt.Event) -> int:
            content = event.encoded_dataset()
            self._line.watchdog.allow(self._patience_s)
            file, asked = File("The image", lambda: io.BytesIO(content)), set(series.values())
            try:
                self._intake.receive(file, self._archive.ae_title, asked)
            except RefusalError:
                return _NOT_STORED
            return 0

        contexts = [build_context(kind, syntax) for kind in _SCANS for syntax in LOSSLESS]
        with self._line.call(
            [build_context(_GET), *contexts],
            self._patience_s,
            [build_role(kind, scp_role=True) for kind in _SCANS],
            [(evt.EVT_C_STORE, store)],
        ) as link:
            if not any(one.abstract_syntax == _GET for one in link.accepted_contexts):
                raise PeerError("it does not offer C-GET")
            for identifier in _identifiers(series):
                self._follow(link.send_c_get(identifier, _GET))

    @property
    def _patience_s(self) -> float:
        """An archive may have to bring an old study back from slow storage."""
        return TIMEOUTS_AN_IMAGE * self._node.timeout_seconds

    def _follow(self, responses: Iterator[tuple[Dataset, Dataset | None]]) -> None:
        last = Dataset()
        self._line.watchdog.allow(self._patience_s)
        for status, _ in responses:
            self._line.watchdog.allow(self._patience_s)
            last = status
        if last.get("Status") == _UNKNOWN_DESTINATION:
            raise PeerError(f"it does not know the AE title {self._node.ae_title}")
        done, failed = (last.get(f"NumberOf{n}Suboperations") or 0 for n in ("Completed", "Failed"))
        # Dose reports and screenshots bear a scan's modality, in short series of their own.
        if done or not 0 < failed <= _MOST_SCREENSHOTS:
            _check(last, "sending")

    def _record(self, fetch: sqlite3.Row, state: fetches.State, text: str) -> None:
        is_known = "SELECT 1 FROM studies WHERE id = ?"
        with self._store.writing() as database:
            fetches.save(database, fetch, state, text, None)
            if database.execute(is_known, (fetch["study_id"],)).fetchone():
                audit.record(database, fetch["study_id"], None, "looked for a prior", text)

    def _record_failure(self, fetch: sqlite3.Row, error: Exception) -> None:
        reason = "the disk is full" if isinstance(error, DiskFullError) else type(error).__name__
        reason = str(error) if isinstance(error, PeerError) else reason
        text = f"No prior could be had from {self._archive.ae_title}: {reason}."
        log.warning("Study %s: no prior from the archive, as %s.", fetch["study_id"], reason)
        if fetch["attempts"] + 1 < _MOST_ATTEMPTS:
            due_at = time.time() + min(_FIRST_PAUSE_S * 2 ** fetch["attempts"], _LONGEST_PAUSE_S)
            with self._store.writing() as database:
                fetches.save(database, fetch, "retrying", f"{text} It will be asked again.", due_at)
        else:
            deletion.delete_unfinished(self._store, fetch["study_id"])
            self._record(fetch, "failed", text)


def _identifier(level: str, **keys: str) -> Dataset:
    identifier = Dataset()
    for keyword, value in {"QueryRetrieveLevel": level, **keys}.items():
        setattr(identifier, keyword, value)
    return identifier


def _identifiers(series: dict[str, str]) -> Iterator[Dataset]:
    for series_uid, study_uid in series.items():
        yield _identifier("SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID=series_uid)


def _text(answer: Dataset, keyword: str) -> str:
    return str(answer.get(keyword) or "").strip()


def _check(status: Dataset, what: str) -> None:
    if "Status" not in status:
        raise PeerError("it stopped answering")
    if code_to_category(status.Status) != "Success":
        raise PeerError(f"{what} ended with status {status.Status:04X}")

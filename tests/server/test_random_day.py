"""Two readers act at random, while images arrive, deliveries fail and the server restarts."""

import random
import time
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import pytest
from pynetdicom.association import Association

from photopeak.server.transport.sender import Sender
from tests.reporting.dicom import reading_back
from tests.server.harness import LOOPBACK, MISSED_MM, Site
from tests.server.readers import Colleague, scripted
from tests.server.test_serving import free_port, orthanc
from tests.support import as_new_series, edited, item

SEED, STEPS = 1, 200
SEND = Association.send_c_store


def decisions(result):
    """By the finding's id, which the scripted analysis keeps from one version to the next."""
    return {
        one["id"]: {
            "verdict": one["verdict"],
            "site": one["site"],
            "percent": None if one["origin"] == "added" else (one["threshold"] or {}).get("value"),
        }
        for one in result["findings"]
    }


def substance(result):
    """All but who accepted each lesion, which signing fills in."""
    counted = [
        one["measured"] | {"verdict": None, "decided_by": None}
        for one in result["findings"]
        if one["counts"]
    ]
    return counted, result["alerts"], result["automatic"]


class Day:
    """What ought to hold is kept here, from the answers' statuses alone."""

    def __init__(self, data, images, pacs, port):
        self.data, self.pet, self.pacs = data, images[0], pacs
        self.destination = {"ae_title": "ORTHANC", "host": LOOPBACK, "port": port}
        self.random, self.tally = random.Random(SEED), Counter()
        self.restart()
        study = self.site.study()
        self.path, self.seen = f"/api/studies/{study['id']}", [study, study]
        self.version, self.decided, self.notes, self.signed = 1, decisions(study["result"]), [], []
        self.is_signed, self.refused = False, None

    def restart(self):
        self.site = Site(self.data, destination=self.destination)
        self.readers = [self.site, Colleague(self.site)]
        self.sender = Sender(
            self.site.store, self.site.settings.dicom, self.site.settings.destination
        )

    def ask(self, reader, name, method, where, body=None):
        """As the page does: with the version and revision last seen, and looking again after."""
        seen, before = self.seen[reader], self.site.study()
        named = {"version": seen["version"], "revision": seen["result"]["revision"]}
        where = where if where == "analyses" else f"versions/{seen['version']}/{where}"
        answer = self.readers[reader].client.request(
            method, f"{self.path}/{where}", json=body, params=named
        )
        self.tally[name, answer.status_code] += 1
        self.seen[reader] = self.site.study()
        assert answer.status_code < 500
        assert answer.is_success or self.seen[reader] == before
        return answer.is_success

    def change(self, reader, number, method, part, body, **effect):
        saw = decisions(self.seen[reader]["result"]).get(number)
        if not self.ask(reader, "change", method, f"findings/{number}{part}", body):
            return
        assert saw == self.decided[number], "it overwrote a decision that its reader had not seen"
        self.decided[number] = saw | effect
        if (method, part) == ("DELETE", ""):
            del self.decided[number]

    def decide(self, reader, number=None):
        number = number or self.random.choice([1, 2, 3])
        body = {"verdict": self.random.choice(["accepted", "accepted", "rejected"])}
        body["site"] = self.random.choice(["lung", "node"])
        if number == 3:  # A rejected one would have nothing to carry over to.
            body["verdict"] = "accepted"
        self.change(reader, number, "PUT", "/verdict", body, **body)

    def redraw(self, reader):
        percent = self.random.choice([45, 55, 65])
        body = {"value": percent, "unit": "percent"}
        self.change(reader, self.random.choice([1, 2]), "PUT", "/threshold", body, percent=percent)

    def add_or_remove(self, reader):
        if 3 in decisions(self.seen[reader]["result"]):
            self.change(reader, 3, "DELETE", "", None)
        elif self.ask(
            reader, "add", "POST", "findings", {"point_lps_mm": MISSED_MM, "site": "node"}
        ):
            self.decided[3] = {"verdict": "accepted", "site": "node", "percent": None}

    def slip(self, reader):
        if self.ask(reader, "change", "PUT", "findings/1/verdict", {"verdict": "rejected"}):
            last = self.seen[reader]["changes"][-1]
            assert self.ask(reader, "undo", "DELETE", f"changes/{last['id']}")

    def acknowledge(self, reader):
        note = f"Note {self.tally.total()}."
        if self.ask(reader, "acknowledge", "PUT", "alerts/identity-sex", {"note": note}):
            self.notes.append(note)

    def sign(self, reader):
        result = self.seen[reader]["result"]
        if result["unresolved"]:
            self.acknowledge(reader)
            for one in result["findings"]:
                if one["is_carried"]:
                    self.change(reader, one["id"], "PUT", "/confirmation", None)
            self.decide(reader, 2)
        saw = self.seen[reader]["result"]
        if self.ask(reader, "sign", "PUT", "signature", {"revision": saw["revision"]}):
            assert substance(self.seen[reader]["result"]) == substance(saw)
            self.signed.append(saw)
            self.decided[1]["verdict"] = self.decided[1]["verdict"] or "accepted"
            self.is_signed = True

    def reopen(self, reader):
        saw, standing = (one["result"] for one in (self.seen[reader], self.site.study()))
        if saw["signature"] and self.ask(reader, "reopen", "DELETE", "signature"):
            assert saw == standing
            self.is_signed = False

    def correct(self, reader):
        choices = [{"weight_kg": 90}, {"tracer": "FGD"}, {"injection_time": "7.21"}, {}]
        if self.ask(
            reader, "correct", "POST", "analyses", self.random.choice(choices) | {"pet_series": "2"}
        ):
            self.work(reader)

    def receive(self, reader):
        count = self.tally.total()
        images = edited(self.pet[:1], ImageComments=str(count))
        if self.random.random() < 0.25:
            images = as_new_series(self.pet[::8], 100 + count, PatientWeight=40 + count / 10)
        self.site.receive(images)
        self.sign(reader)
        self.site.work()
        if self.site.study()["state"] == "refused":
            self.tally["asked again"] += 1
            options = {name: value for name, value in self.site.study()["options"].items() if value}
            assert self.site.client.post(
                f"{self.path}/analyses", json=options | {"pet_series": "2"}
            ).is_success
            self.site.work()

    def work(self, _reader):
        self.site.work()

        def send(association, dataset):
            """Orthanc cannot be told to refuse one kind of object, so that is answered for it."""
            return (
                item(Status=0xA700)
                if dataset.Modality == self.refused
                else SEND(association, dataset)
            )

        with (
            patch("photopeak.server.transport.sender.time", wraps=time) as clock,
            patch.object(Association, "send_c_store", send),
        ):
            clock.time.return_value = time.time() + 1000 * self.tally.total()  # Past any pause.
            self.sender.step()

    def refuse(self, _reader):
        self.refused = self.random.choice(["SEG", "SR", "OT", None, None])

    def crash(self, _reader):
        """Just as a job's work is to be recorded."""
        with (
            patch("photopeak.server.jobs.queue.move_in", side_effect=SystemExit),
            patch("photopeak.server.jobs.sequels.move_in", side_effect=SystemExit),
            suppress(SystemExit),
        ):
            self.site.work()
        self.restart()

    def check(self):
        study = self.site.study()
        result = study["result"]
        if study["version"] != self.version:
            self.version, self.notes, self.is_signed = study["version"], [], False
        assert decisions(result) == self.decided
        assert [one["note"] for one in result["alerts"][0]["acknowledgements"]] == self.notes
        assert bool(result["signature"]) == self.is_signed
        held = self.held()
        stored = [
            {one["uid"] for one in export["objects"] if one["state"] == "stored"}
            for export in study["exports"]
        ]
        assert set().union(*stored) == set(held)
        for export, uids in zip(study["exports"], stored, strict=True):
            is_whole = bool(uids) and len(uids) == len(export["objects"])
            assert export["account"].startswith("ORTHANC holds the") == is_whole
            assert export["account"].startswith("ORTHANC holds only part") == (
                bool(uids) and not is_whole
            )
            self.tally["held in part"] += bool(uids) and not is_whole
            if not export["is_superseded"]:
                assert export["account"] in study["account"]["text"]
        return study

    def held(self):
        instances = self.pacs.get("/instances?expand").json()
        return {one["MainDicomTags"]["SOPInstanceUID"]: one["ID"] for one in instances}


def test_what_is_signed_was_seen_nothing_is_lost_and_the_account_of_pacs_is_true(
    analysed, small_study, tmp_path
):
    port = free_port()
    with orthanc(tmp_path / "orthanc", port, free_port()) as pacs, scripted():
        day = Day(analysed, small_study, pacs, port)
        weights = {
            day.decide: 10, day.redraw: 4, day.add_or_remove: 4, day.slip: 3, day.acknowledge: 2,
            day.sign: 8, day.reopen: 6, day.correct: 2, day.receive: 2, day.work: 8, day.refuse: 4,
            day.crash: 2,
        }  # fmt: skip
        for event in day.random.choices([*weights], [*weights.values()], k=STEPS):
            event(day.random.randrange(2))
            study = day.check()

        compared = 0
        for export, saw in zip(study["exports"], day.signed, strict=True):
            for one in export["objects"]:
                if (one["name"], one["state"]) == ("sr.dcm", "stored"):
                    report = tmp_path / "sr.dcm"
                    report.write_bytes(
                        pacs.get(f"/instances/{day.held()[one['uid']]}/file").content
                    )
                    volumes = [lesion["volume_ml"] for lesion in substance(saw)[0]]
                    assert reading_back.numbers(report, "126032") == pytest.approx(
                        volumes, abs=1e-3
                    )
                    compared += 1
    print(day.tally, compared, day.version)
    # The day must have been eventful, or it shows nothing.
    conflicts = [(name, 409) for name in ("change", "sign")]
    for kind in (*conflicts, ("correct", 422), ("undo", 200), "asked again", "held in part"):
        assert day.tally[kind], kind
    assert min(compared, day.version) >= 2

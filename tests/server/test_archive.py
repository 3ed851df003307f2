"""Priors from an archive: what is asked, what is taken, and what becomes of it."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

import pytest
from pydicom import Dataset
from pynetdicom import AE, StoragePresentationContexts, build_context, evt, sop_class

from photopeak.server.transport.archive import Fetcher
from photopeak.server.transport.node import start_node
from photopeak.simulation.dicom_export import Visit
from tests.server.harness import LOOPBACK, Site, zipped
from tests.server.readers import scripted
from tests.server.test_serving import free_port
from tests.support import edited, phantom_images

FIND = sop_class.StudyRootQueryRetrieveInformationModelFind
MOVE = sop_class.StudyRootQueryRetrieveInformationModelMove
GET = sop_class.StudyRootQueryRetrieveInformationModelGet


def study_of(year, **visit):
    pet, ct = phantom_images(Visit(scanned=datetime(year, 1, 5, 10), **visit))
    return pet + ct


class CarelessArchive:
    """It answers every search with all that it holds, whatever was asked."""

    def __init__(self, images, services=(FIND, GET, MOVE)):
        self.images, self.queries, self.node_port = images, [], None
        self.alter = lambda image: image
        node = AE("PACS")
        for service in services:
            node.add_supported_context(service)
        for context in StoragePresentationContexts:
            node.add_supported_context(context.abstract_syntax, scu_role=True, scp_role=True)
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_GET, self._send)]
        handlers += [(evt.EVT_C_MOVE, self._move)]
        self.server = node.start_server((LOOPBACK, 0), False, evt_handlers=handlers)
        port = self.server.server_address[1]
        self.settings = {"ae_title": "PACS", "host": LOOPBACK, "port": port}

    def _find(self, event):
        self.queries.append(query := event.identifier)
        for image in {one.SeriesInstanceUID: one for one in self.images}.values():
            answer = Dataset()
            answer.update({one.keyword: image.get(one.keyword, "") for one in query})
            yield 0xFF00, answer

    def _send(self, event):
        series_uid = event.identifier.SeriesInstanceUID
        wanted = [one for one in self.images if one.SeriesInstanceUID == series_uid]
        yield len(wanted)
        yield from ((0xFF00, self.alter(image)) for image in wanted)

    def _move(self, event):
        contexts = [build_context(kind) for kind in {one.SOPClassUID for one in self.images}]
        yield LOOPBACK, self.node_port, {"ae_title": event.move_destination, "contexts": contexts}
        yield from self._send(event)


@pytest.fixture
def with_archive(analysed):
    """Gives the site and its archive. The study there is of March 2026."""
    with ExitStack() as running:

        def start(images, services=(FIND, GET, MOVE), **settings):
            pacs = CarelessArchive(images, services)
            running.callback(pacs.server.ae.shutdown)
            site = Site(analysed, archive=pacs.settings, dicom={"port": 0}, **settings)
            node = start_node(site.intake)
            running.callback(node.ae.shutdown)
            pacs.node_port = node.server_address[1]
            return site, pacs

        yield start


def fetch(site, again=True):
    if again:
        site.call("POST", f"/studies/{site.study()['id']}/fetches")
    with site.store.writing() as database:
        database.execute("UPDATE fetches SET due_at = 0 WHERE due_at")
    assert Fetcher(site.intake, site.settings.archive).step()
    return site.study()["fetch"]


def fetched(site):
    return [(one["patient_id"], one["date"]) for one in site.studies(show="fetched")]


@pytest.mark.parametrize("services", [(FIND, GET), (FIND, MOVE)])
def test_only_this_patients_last_earlier_pet_ct_is_taken(services, with_archive):
    last, ct_alone = study_of(2024), [one for one in study_of(2025) if one.Modality == "CT"]
    others = study_of(2026, patient_id="simulated-1") + study_of(2027) + study_of(2023)
    site, pacs = with_archive(others + ct_alone + last, services)
    assert fetch(site)["text"] == "The PET/CT of 2024-01-05 was retrieved from PACS."
    assert fetched(site) == [("SIMULATED-1", "2024-01-05")]
    (prior,) = site.studies(show="fetched")
    assert len(list(site.data.glob(f"studies/{prior['id']}/images/*"))) == len(last)
    listed = site.call("GET", "/studies?show=unsigned")
    assert (listed["total"], listed["counts"]["in_progress"]) == (1, 0)
    assert len(site.studies(search="SIMULATED-1")) == 2
    assert fetch(site)["text"].endswith("is here.")
    assert pacs.queries[0].PatientID == "SIMULATED-1"


@pytest.mark.parametrize("services", [(FIND, GET), (FIND, MOVE)])
def test_another_patients_images_are_refused_and_part_of_a_study_is_never_analysed(
    services, with_archive
):
    site, pacs = with_archive(study_of(2024), services)
    pacs.alter = lambda one: edited([one], PatientID="OTHER")[0] if one.InstanceNumber == 2 else one
    assert fetch(site)["state"] == "retrying"
    assert not site.queue.step()
    assert fetched(site) == [("SIMULATED-1", "2024-01-05")]
    with site.store.writing() as database:
        database.execute("UPDATE fetches SET attempts = 99")
    assert fetch(site, again=False)["state"] == "failed"
    assert fetched(site) == []


@pytest.mark.parametrize("patient_id", ["*", "SIM?", "A\\B", ""])
def test_an_id_that_would_match_others_is_never_sent(patient_id, with_archive):
    site, pacs = with_archive(study_of(2024))
    with site.store.writing() as database:
        database.execute("UPDATE studies SET patient_id = ?", (patient_id,))
    assert "was not asked" in fetch(site)["text"]
    assert pacs.queries == []


def test_an_archive_that_is_down_holds_up_no_sign_off_and_is_asked_again(analysed, with_archive):
    site = Site(analysed, archive={"ae_title": "PACS", "host": LOOPBACK, "port": free_port()})
    assert "does not answer" in fetch(site)["text"]
    assert site.sign_off()["signature"]
    site, _ = with_archive(study_of(2024))
    assert fetch(site, again=False)["state"] == "done"


def test_another_tracer_is_passed_over_and_a_pet_filed_apart_from_its_ct_is_whole(with_archive):
    psma = study_of(2025)
    for image in psma:
        for dose in image.get("RadiopharmaceuticalInformationSequence", []):
            dose.Radiopharmaceutical = "PSMA-1007"
    apart = study_of(2024)
    for image in (one for one in apart if one.Modality == "CT"):
        image.StudyInstanceUID = "1.2.3"
    site, _ = with_archive(psma + apart)
    fetch(site)
    site.work()
    fetch(site, again=False)
    assert sorted(date for _, date in fetched(site)) == ["2024-01-05", "2025-01-05"]
    assert len(list(site.data.glob("studies/*"))) == 3


def test_a_prior_is_never_sent_and_fetches_none_until_someone_sends_it(with_archive, small_study):
    earlier = replace(Visit(), scanned=datetime(2025, 3, 14, 10, 30))
    dates = dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate"), "20250314")
    images = [
        image
        for number, series in enumerate(small_study)
        for image in edited(
            series, StudyInstanceUID=earlier.uid(), SeriesInstanceUID=earlier.uid(number), **dates
        )
    ]
    destination = {"ae_title": "PACS", "host": LOOPBACK, "port": 1, "send": "all"}
    site, _ = with_archive(images + study_of(2020), destination=destination)
    fetch(site)
    with scripted():
        site.work()
    path = f"/studies/{site.studies(show='fetched')[0]['id']}"
    prior = site.call("GET", path)
    assert (prior["state"], prior["fetch"], prior["exports"]) == ("done", None, [])
    site.sign_off(prior["id"])
    site.work()
    assert site.call("GET", path)["delivery"] == "ready"
    assert site.client.post(f"/api{path}/deliveries").status_code == 409
    site.call("POST", "/studies", content=zipped(images[:1]))
    assert (len(site.studies()), fetched(site)) == (2, [])


def test_an_unread_prior_goes_with_its_patients_last_study(with_archive):
    site, _ = with_archive(study_of(2024))
    fetch(site)
    site.call("DELETE", f"/studies/{site.study()['id']}")
    assert list(site.data.glob("studies/*")) == []

"""From a study's arrival to its signed response, with Orthanc as PACS, in Chromium."""

import io
import re

import pytest
from playwright.sync_api import expect
from pydicom import dcmread

from tests.reporting.dicom.reading_back import items
from tests.server.harness import (
    LOOPBACK,
    MISSED_MM,
    MOVED_MM,
    Server,
    wait_for,
    write_settings,
    zipped,
)
from tests.server.test_browser import confirm, log_in
from tests.server.test_serving import free_port, orthanc


def places_mm(page):
    """Of the study's axial slice and the prior's, once both have come to rest."""
    for _ in range(2):
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    captions = page.locator("[data-plane=axial] figcaption").all_inner_texts()
    return [float(re.search(r"(-?[\d.]+) mm", text)[1]) for text in captions]


def scroll_in_step(page):
    expect(page.locator("#prior-panes [data-plane=axial] output")).to_contain_text("SUV")
    start = places_mm(page)[0]
    for side, key in (("#panes", "PageDown"), ("#prior-panes", "PageUp")):
        page.hover(f"{side} [data-plane=axial] canvas")
        for _ in range(3):
            page.keyboard.press(key)
        own, prior = places_mm(page)
        assert prior - own == pytest.approx(MOVED_MM[2], abs=6)
        assert start - own == pytest.approx(52.5 if key == "PageDown" else 0, abs=8)


def test_a_study_fetches_its_prior_and_is_read_against_it(
    page, small_study, earlier_study, tmp_path
):
    port = free_port()
    peer = {"ae_title": "ORTHANC", "host": LOOPBACK, "port": port}
    write_settings(tmp_path / "data", destination=peer, archive=peer)
    with (
        Server(tmp_path / "data") as server,
        orthanc(tmp_path / "orthanc", port, server.dicom_port) as pacs,
    ):
        for pet, ct in (earlier_study, small_study):
            pacs.post("/instances", content=zipped(pet + ct)).raise_for_status()
        (new,) = pacs.post("/tools/lookup", content=pet[0].StudyInstanceUID).json()
        pacs.post("/modalities/photopeak/store", json=[new["ID"]]).raise_for_status()
        log_in(page, server)
        expect(page.locator("#studies")).to_contain_text("Response:")
        expect(page.locator("#studies tr")).to_have_count(1)
        expect(page.locator("#show-fetched")).to_contain_text("1")
        page.click("#studies a")
        expect(page.locator("#response")).to_contain_text("PERCIST")
        expect(page.locator("#fate-1")).to_contain_text("Paired, prior 1")
        expect(page.locator("#course tr")).to_have_count(3)
        scroll_in_step(page)

        page.select_option("[name=pairing]", label="It is new")
        expect(page.locator("#response")).to_contain_text("(PMD)")
        page.keyboard.press("u")
        expect(page.locator("#fate-1")).to_contain_text("Paired, prior 1")
        page.select_option("#prior", label="None")
        expect(page.locator("#prior-panes")).to_be_hidden()
        page.select_option("#prior", index=1)
        scroll_in_step(page)

        findings = server.study()["result"]["findings"]
        node = min(findings, key=lambda one: abs(one["measured"]["peak_lps_mm"][0] - MISSED_MM[0]))
        page.click(f"#finding-{node['id']} .goto")
        page.keyboard.press("a")
        expect(page.locator(f"#fate-{node['id']}")).to_contain_text("New")
        expect(page.locator("#response")).to_contain_text("(PMD)")
        server.resolve()
        expect(page.locator("#sign")).to_be_enabled()
        page.click("#sign")
        expect(page.locator("#question")).to_contain_text("progressive metabolic disease")
        confirm(page, "Sign off")
        expect(page.locator("#delivery")).to_contain_text("ORTHANC holds the signed result")

        query = {"Level": "Instance", "Query": {"Modality": "SR"}}
        (held,) = wait_for(lambda: pacs.post("/tools/find", json=query).json())
        report = dcmread(io.BytesIO(pacs.get(f"/instances/{held}/file").content))
        (prior,) = server.studies(show="fetched")
    assert "PMD" in [one.get("TextValue") for one in items(report)]
    earlier = dcmread(next(server.data.glob(f"studies/{prior['id']}/version-1/seg.dcm")))
    assert earlier.SegmentSequence[0].TrackingUID in [one.get("UID") for one in items(report)]
    assert "SIMULATED" not in server.log

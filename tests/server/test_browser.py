"""A reader's whole review, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from photopeak.simulation.dicom_export import Visit
from tests.server.harness import (
    MISSED_MM,
    Archive,
    Server,
    first_login,
    write_settings,
    zipped,
)
from tests.support import edited, phantom_images

MARKUP = "<img src=x onerror=alert(1)>"


def button(scope, name):
    return scope.get_by_role("button", name=name).first


def confirm(page, name, note=None):
    if note:
        page.fill("#question input", note)
    button(page.locator("#question"), name).click()


def place_mm(page, plane):
    expect(page.locator("figure[aria-busy=true]")).to_have_count(0)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    caption = page.inner_text(f"[data-plane={plane}] figcaption")
    return float(re.search(r"(-?[\d.]+) mm", caption)[1])


def crosshair_mm(page):
    return [place_mm(page, plane) for plane in ("sagittal", "coronal", "axial")]


def axial_picture(page):
    place_mm(page, "axial")
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def log_in(page, server):
    page.goto(server.url)
    page.fill("[name=name]", "admin")
    page.fill("[name=password]", first_login(server.data)["password"])
    button(page, "Log in").click()


def use_the_worklist(page, tmp_path):
    rows = page.locator("#studies tr")
    expect(rows).to_have_count(1)
    pet, ct = phantom_images(Visit(patient_id="UPLOADED"))
    images = edited(pet + ct, PatientName=MARKUP, PatientWeight=None)
    (tmp_path / "study.zip").write_bytes(zipped(images))
    page.set_input_files("#file", tmp_path / "study.zip")
    expect(rows.locator(".tag")).to_have_text(["Identity alert", "Refused"])
    page.fill("#search", "uploaded")
    expect(rows.locator("a")).to_have_text([MARKUP])
    rows.locator("td").last.click()
    expect(page.locator("#standing")).to_contain_text("PatientWeight")
    expect(page.locator("[name=weight_kg]")).to_be_visible()
    button(page, "Delete this study").click()
    confirm(page, "Delete")
    expect(rows).to_have_count(1)
    page.click("#studies a")


def use_the_viewer(page, peaks):
    expect(page.locator("[data-plane=axial] output")).to_contain_text("SUV")
    assert crosshair_mm(page) == pytest.approx(peaks[0], abs=0.1)
    page.click("#finding-2")
    assert crosshair_mm(page) == pytest.approx(peaks[1], abs=0.1)
    for axis, plane in enumerate(("sagittal", "coronal", "axial")):
        page.hover(f"[data-plane={plane}] canvas")
        page.keyboard.press("ArrowDown")
        assert place_mm(page, plane) != pytest.approx(peaks[1][axis], abs=1)
    page.mouse.wheel(0, -100)
    expect(page.locator("[data-plane=axial] figcaption")).to_contain_text(f"{peaks[1][2]:.1f}")
    page.keyboard.press("p")
    pictures = {axial_picture(page)}
    for key in "w-oxzff":
        page.keyboard.press(key)
        pictures.add(axial_picture(page))
    assert len(pictures) == 8
    page.reload()
    expect(page.locator("[data-plane=mip] figcaption")).to_contain_text("MIP")


def on_the_mip(canvas, extent, point_mm):
    """On the frontal MIP, which is fitted to its pane."""
    low, high = extent["low_mm"], extent["high_mm"]
    box = canvas.bounding_box()
    scale = min(box["width"] / min(high[0] - low[0], 500), box["height"] / (high[2] - low[2]))
    x, _, z = (mm - (a + b) / 2 for mm, a, b in zip(point_mm, low, high, strict=True))
    return {"x": box["width"] / 2 + x * scale, "y": box["height"] / 2 - z * scale}


def review(page, server):
    lesion, focus, added = (page.locator(f"#finding-{number}") for number in (1, 2, 3))
    expect(page.locator("#sign")).to_be_disabled()
    page.keyboard.press("r")
    expect(lesion).to_contain_text("Rejected")
    button(lesion, "Accept").click()
    expect(lesion).to_contain_text("Accepted")
    lesion.get_by_label("Threshold").fill("55")
    button(lesion, "Apply").click()
    expect(lesion).to_contain_text("55% of SUVmax")
    expect(lesion).to_contain_text("Automatic: ")
    expect(lesion).to_contain_text("· measurable by PERCIST")
    focus.click()
    button(focus, "Lung").click()
    expect(focus).to_contain_text("Promoted")
    page.keyboard.press("m")
    mip, extent = (
        page.locator("[data-plane=mip] canvas"),
        server.call("GET", f"{server.version_path}/extent"),
    )
    mip.click(position=on_the_mip(mip, extent, MISSED_MM))
    expect(added).to_have_attribute("aria-current", "true")
    assert crosshair_mm(page) == pytest.approx(MISSED_MM, abs=5)
    page.keyboard.press("2")
    expect(added).to_contain_text("Lymph node, left")
    total = server.study()["result"]["totals"]["all"]
    expect(page.locator("#totals tr").last).to_contain_text(f"{total['tlg_g']:.1f}")
    expect(page.locator("#sign")).to_be_disabled()
    button(page, "Acknowledge").click()
    confirm(page, "Acknowledge", "Checked against the request.")
    page.click("#sign")
    expect(page.locator("#question")).to_contain_text("2 FDG-avid lung lesions, 1 lymph node")
    confirm(page, "Sign off and send to ARCHIVE")
    expect(page.locator("#delivery")).to_have_text("ARCHIVE holds the signed result.")


def correct_the_weight(page):
    page.click("#rerun-section summary")
    page.fill("[name=weight_kg]", "80")
    button(page.locator("#rerun"), "Run again").click()
    confirm(page, "Run again")
    expect(page.locator("#patient")).to_contain_text("Version 2")
    expect(page.locator("#standing")).to_contain_text("voided admin's sign-off")
    expect(page.locator("#standing")).to_contain_text("ARCHIVE holds the superseded result")
    expect(page.locator("#remarks")).to_contain_text("Weight set to 80 kg")
    expect(page.locator("#checks")).to_contain_text("a reader's correction")
    expect(page.locator("#files")).to_contain_text("Superseded")
    expect(page.locator("#audit")).to_contain_text("admin promoted")
    expect(page.locator("[data-plane=axial] output")).to_contain_text("SUV")


def score_a_parathyroid_patient(page):
    page.click(".brand")
    page.get_by_role("link", name="Parathyroid").click()
    for name, value in (("label", "ID-4711"), ("calcium", "10.7 mg/dl"), ("pth", "91.3")):
        page.fill(f"[name={name}]", value)
    page.select_option("[name=pth_unit]", "pg/mL")
    page.check("[name=ct][value=right-lower]")
    button(page, "Calculate").click()
    expect(page.locator("#answer")).to_contain_text("Tick what sestamibi showed")
    page.check("[name=mibi][value=negative]")
    button(page, "Calculate").click()
    # The paper's categories iv and ii.
    expect(page.locator("#right-lower")).to_contain_text("75.0%")
    expect(page.locator("#left-upper")).to_contain_text("8.0%")
    report = page.get_by_role("link", name="A page to print").get_attribute("href")
    printout = page.evaluate("(url) => fetch(url).then((answer) => answer.text())", report)
    assert all(words in printout for words in ("75.0%", "ID-4711"))
    page.check("[name=ct][value=negative]")
    button(page, "Calculate").click()
    expect(page.locator("#answer > :first-child")).to_contain_text("Nothing is localised")
    page.fill("[name=pth]", "19")
    expect(page.locator("#answer")).to_be_hidden()


def test_the_whole_review(analysed, page, tmp_path):
    with Archive() as archive:
        write_settings(analysed, destination=archive.destination)
        with Server(analysed) as server:
            findings = server.study()["result"]["findings"]
            log_in(page, server)
            use_the_worklist(page, tmp_path)
            use_the_viewer(page, [one["measured"]["peak_lps_mm"] for one in findings])
            review(page, server)
            (seg,) = archive.of_kind("SEG")
            labels = [segment.SegmentLabel for segment in seg.SegmentSequence]
            assert labels == ["Lung lesion 1", "Lung lesion 2", "Lymph node 3"]
            correct_the_weight(page)
            score_a_parathyroid_patient(page)
            button(page, "Log out").click()
            expect(page).to_have_url(re.compile("/login"))

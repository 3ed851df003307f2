"""The study page under slips, failures and colleagues, in Chromium."""

import re
import shutil
import socket
import threading
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from photopeak.server.storage import accounts
from photopeak.server.storage.store import DiskFullError
from photopeak.server.transport.sender import Sender
from tests.server.harness import LOOPBACK, MISSED_MM, PATIENCE_S, Archive, Site, first_login
from tests.server.readers import COLLEAGUE, PASSWORD, Colleague, scripted, what_stands
from tests.server.test_browser import button, confirm, on_the_mip
from tests.support import edited

REJECT = {"verdict": "rejected"}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def serving(site):
    """Its pages alone, so that the test still steps the queue by hand."""
    server = uvicorn.Server(uvicorn.Config(site.client.app, log_config=None, ws="none"))
    with socket.create_server((LOOPBACK, 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def reading(browser, site, name="admin", password=None, **options):
    options = {"viewport": {"width": 1280, "height": 800}} | options
    with serving(site) as url, browser.new_context(base_url=url, **options) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", errors.append)
        page.goto(f"/studies/{site.study()['id']}")
        page.fill("[name=name]", name)
        page.fill("[name=password]", password or first_login(site.data)["password"])
        button(page, "Log in").click()
        expect(page.locator("[data-plane=axial] output")).to_contain_text("SUV")
        yield page
        # A refusal that no action catches is how it reaches the toast.
        assert [one for one in errors if one.name not in ("Refusal", "Error")] == []


@pytest.fixture
def page(browser, site):
    with reading(browser, site) as page:
        yield page


@pytest.fixture
def colleague(site):
    return Colleague(site)


def refresh(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@contextmanager
def unrefreshed(page):
    """The moments between two polls."""
    page.route("**/api/studies/*", lambda route: route.abort())
    yield
    page.unroute("**/api/studies/*")


def says(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def actions(site):
    return [(one["reader"], one["action"]) for one in site.study()["changes"]]


def places(scope):
    return [one.bounding_box() for one in scope.locator(".controls :is(button, input)").all()]


def test_controls_stay_in_place(page, site, colleague, small_study):
    lesion, path = page.locator("#finding-1"), site.version_path
    button(lesion, "SUV 2.5").hover()
    before = places(lesion)
    button(lesion, "SUV 2.5").dblclick(delay=100)
    says(page, "#finding-1", "Automatic: ")
    assert (places(lesion), actions(site)) == (before, [("admin", "re-thresholded")])

    colleague.call("PUT", f"{path}/alerts/identity-sex", {"note": "A long note. " * 20})
    site.receive(edited(small_study[0][:1], ImageComments="Sent again"))
    refresh(page)
    says(page, "#standing", "Receiving")
    assert [box["y"] for box in places(lesion)] == pytest.approx([b["y"] for b in before], abs=1)
    site.work()
    refresh(page)
    expect(page.locator("#state")).to_be_hidden()
    assert [box["y"] for box in places(lesion)] == pytest.approx([b["y"] for b in before], abs=1)

    button(lesion, "Reject").dblclick(delay=100)
    says(page, "#finding-1", "Rejected")
    assert actions(site)[2:] == [("admin", "rejected")]


def test_text_and_focus_survive_every_refresh(page, site, colleague):
    page.click("#rerun-section summary")
    page.fill("[name=dose_mbq]", "280,")
    field = page.locator("#finding-1").get_by_label("Threshold")
    field.click()
    page.keyboard.type("50\n")
    says(page, "#finding-1", "50% of SUVmax")
    page.keyboard.type("3")
    colleague.call("PUT", f"{site.version_path}/findings/1/verdict", REJECT)
    refresh(page)
    says(page, "#finding-1", "colleague rejected")
    page.keyboard.type("2")
    colleague.call("POST", f"/studies/{site.study()['id']}/analyses", {"weight_kg": 90})
    with scripted():
        site.work()
    refresh(page)
    says(page, "#news", "colleague ran it again with Weight 90")
    page.keyboard.type(",1")
    expect(field).to_have_value("32,1")
    expect(page.locator("[name=dose_mbq]")).to_have_value("280,")
    expect(page.locator("[name=weight_kg]")).to_have_value("90")
    assert actions(site) == [("colleague", "ran it again with")]
    page.keyboard.press("Enter")
    says(page, "#finding-1", "32.1% of SUVmax")


def test_digits_for_a_field_that_a_colleague_removed_are_not_keys(page, site, colleague):
    colleague.call("POST", f"{site.version_path}/findings", {"point_lps_mm": MISSED_MM})
    refresh(page)
    page.click("#finding-3 .goto")
    page.get_by_label("Threshold").press_sequentially("4")
    colleague.call("DELETE", f"{site.version_path}/findings/3")
    refresh(page)
    says(page, "#news", "colleague removed finding 3")
    page.keyboard.type("n2")
    says(page, "#toast", "The field that you were typing in has gone")
    assert [reader for reader, _ in actions(site)] == ["colleague"] * 2


def test_a_typo_in_a_correction_is_marked_and_a_decimal_comma_is_read(page, site):
    site.sign_off()
    site.work()
    before = site.study()
    refresh(page)
    says(page, "#signing", "Signed off")
    page.click("#rerun-section summary")
    for name, typo, is_asked in (
        ("injection_time", "7.21", True),
        ("tracer", "FGD", True),
        ("weight_kg", "7o", False),
        ("dose_mbq", "1,200", False),
    ):
        field = page.locator(f"[name={name}]")
        field.fill(typo)
        field.press("Enter")
        if is_asked:
            says(page, "#question", "voids admin's sign-off")
            confirm(page, "Run again")
        says(page, "#rerun-outcome", typo)
        expect(page.locator("#rerun [aria-invalid]")).to_have_attribute("name", name)
        field.fill("")
    assert what_stands(site.study()) == what_stands(before)

    page.fill("[name=weight_kg]", "48,5")
    page.fill("[name=uptake_minutes]", "60 min")
    page.keyboard.press("Enter")
    confirm(page, "Run again")
    says(page, "#standing", "admin's correction is being tried")
    with scripted():
        site.work()
    options = site.study()["options"]
    assert (options["weight_kg"], options["uptake_minutes"]) == (48.5, 60)
    refresh(page)
    says(page, "#signing", "To resolve first: 1 alert, 2 decisions.")
    button(page, "Confirm all").click()
    says(page, "#signing", "To resolve first: 1 alert.")
    page.click("#files-section summary")
    link = page.get_by_role("link", name="Version 1, signed by admin").get_attribute("href")
    report = site.client.get(link).text
    assert "no longer stands" in report
    assert "Signed off by admin" in report


def test_every_failed_action_shows_its_cause(page, site, colleague):
    reject = button(page.locator("#finding-1"), "Reject")
    page.get_by_label("Unit").select_option("suv")
    page.get_by_label("Threshold").fill("500")
    button(page, "Apply").click()
    says(page, "#toast", "500")
    page.context.set_offline(True)
    reject.click()
    says(page, "#toast", "The server does not answer")
    page.context.set_offline(False)
    with patch("photopeak.server.storage.following.save_review", side_effect=DiskFullError):
        reject.click()
        says(page, "#toast", "disk is full")
    with unrefreshed(page):
        colleague.sign_off()
        reject.click()
        says(page, "#toast", "colleague signed off")
    assert site.study()["result"]["findings"][0]["verdict"] == "accepted"


def test_nobody_signs_a_colleagues_change_unseen_and_the_note_stays(page, site, colleague):
    path = site.version_path
    site.resolve()
    page.keyboard.press("a")
    says(page, "#finding-1", "Accepted")
    colleague.call("PUT", f"{path}/findings/1/verdict", REJECT)
    refresh(page)
    for place in ("#news", "#finding-1", "#toast"):
        says(page, place, "colleague rejected finding 1")
    page.click("#sign")
    says(page, "#question-body", "colleague rejected finding 1")
    colleague.call("POST", f"{path}/findings", {"point_lps_mm": MISSED_MM})
    confirm(page, "Sign off", "Discussed at the board.")
    says(page, "#question-problems .problem", "colleague added finding 3")
    page.press("#question input", "Enter")
    button(page, "Show it as it is now").click()
    says(page, "#question-body", "colleague added finding 3")
    assert site.study()["result"]["signature"] is None
    button(page, "Cancel").click()
    button(page, "Seen").click()
    expect(page.locator("#news")).to_be_hidden()
    page.click("#sign")
    confirm(page, "Sign off")
    says(page, "#signing", "Discussed at the board.")

    button(page, "Reopen").click()
    revision = colleague.call("DELETE", f"{path}/signature")["revision"]
    colleague.call("PUT", f"{path}/signature", {"revision": revision})
    confirm(page, "Reopen")
    says(page, "#question-problems .problem", "colleague signed off")
    assert site.study()["result"]["signature"]["reader"] == COLLEAGUE


def test_two_readers_acknowledge_one_alert(page, browser, site, colleague):
    with reading(browser, site, COLLEAGUE, PASSWORD) as other:
        for one in (page, other):
            button(one, "Acknowledge").click()
        confirm(page, "Acknowledge", "Checked the request.")
        says(page, "#alerts", "Checked the request.")
        confirm(other, "Acknowledge", "Rang the ward.")
        says(other, "#alerts", re.compile("admin.*Checked the request.*colleague.*Rang the ward"))


def test_slips_can_be_undone(page, site):
    added = site.call("POST", f"{site.version_path}/findings", {"point_lps_mm": MISSED_MM})
    refresh(page)
    page.click("#finding-3 .goto")
    page.keyboard.type("r2")  # The second does not wait for the first.
    says(page, "#finding-3", "Lymph node")
    button(page, "Remove").click()
    expect(page.locator("#finding-3")).to_be_hidden()
    page.click("#undo")
    page.keyboard.press("u")
    says(page, "#finding-3", "Rejected")
    page.keyboard.press("Control+z")
    says(page, "#finding-3", "Added")
    assert site.study()["result"]["findings"] == added["findings"]


def test_the_page_says_what_pacs_holds_and_what_deleting_would_lose(browser, analysed):
    with Archive() as archive:
        archive.answer = lambda _dataset: 0xA700
        site = Site(analysed, destination=archive.destination)
        site.sign_off()
        site.work()
        Sender(site.store, site.settings.dicom, site.settings.destination).step()
    with reading(browser, site, timezone_id="Pacific/Chatham") as page:
        says(page, "#delivery", "ARCHIVE holds nothing of the signed result")
        when = re.search(r"on (\S+) at (\S+ UTC[-+:\d]*)", site.study()["text"].splitlines()[-1])
        says(page, "#signing", f"{when[1]} {when[2]}")
        page.click("#delete")
        says(page, "#question-body > :first-child", "will never be sent")
        page.keyboard.press("Enter")
        expect(page.locator("#question")).to_be_hidden()
        assert site.studies()


def test_images_that_fail_to_load_say_so_and_come_back(page, site):
    site.resolve()
    failing = "/extent"
    page.route(
        "**/versions/**",
        lambda route: route.abort() if failing in route.request.url else route.continue_(),
    )
    page.reload()
    says(page, "[data-plane=axial] figcaption", "Not loaded")
    expect(page.locator("#sign")).to_be_disabled()
    failing = "nothing"
    expect(page.locator("#sign")).to_be_enabled()
    suv = page.locator("[data-plane=axial] output")
    expect(suv).to_contain_text("SUV")
    failing = "/slices/axial"
    page.keyboard.press("ArrowDown")
    says(page, "[data-plane=axial] figcaption", "Not loaded")
    assert suv.text_content() == ""


def test_the_mip_gives_the_tables_suvmax_and_a_leak_is_warned_of(page, site):
    lesion = site.study()["result"]["findings"][0]["measured"]
    extent = site.call("GET", f"{site.version_path}/extent")
    canvas = page.locator("[data-plane=mip] canvas")
    canvas.hover(position=on_the_mip(canvas, extent, lesion["peak_lps_mm"]))
    says(page, "[data-plane=mip] output", f"SUV {lesion['suv_max']:.2f}")
    page.get_by_label("Threshold").fill("1,5 %")
    page.keyboard.press("Enter")
    says(page, "#finding-1", "This outline leaks")


def test_a_viewer_is_offered_nothing_that_changes_the_study(browser, site):
    accounts.set_password(site.store, "onlooker", PASSWORD, "viewer")
    with reading(browser, site, "onlooker", PASSWORD) as page:
        changes = []
        page.on("request", lambda request: request.method == "GET" or changes.append(request))
        page.keyboard.type("r2usn")
        expect(page.locator("#finding-2")).to_have_attribute("aria-current", "true")
        offered = page.locator("aside :is(button, input):visible, #add:visible")
        assert (offered.count(), changes) == (page.locator(".goto").count(), [])


def test_the_totals_stay_in_view_and_long_names_fit(page, site):
    with site.store.writing() as database:
        name = "W" * 200
        database.execute("UPDATE studies SET patient_name = ?, description = ?", (name, name))
    site.call("PUT", f"{site.version_path}/alerts/identity-sex", {"note": "W" * 2000})
    refresh(page)
    says(page, "#patient", name)
    for selector in ("#totals", "#sign", "#log-out"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        for box in ("html", "#panel", "#finding-1"):
            assert page.locator(box).evaluate("(box) => box.scrollWidth <= box.clientWidth"), box


def test_dismissed_uptake_is_promoted_located_merged_and_split(page, site):
    page.click("#dismissed-section summary")
    button(page.locator("#dismissed"), "Promote").dblclick(delay=100)
    says(page, "#dismissed", "Promoted")
    page.get_by_label("Location or station").press_sequentially("4\n")
    says(page, "#toast", '"4" is not a station')
    page.keyboard.type("10l\n")
    says(page, "#finding-3", "Lymph node, 10L, left hilar")

    site.call("POST", f"{site.version_path}/findings", {"point_lps_mm": (118, 10, -80)})
    refresh(page)
    for number in (4, 3):
        page.get_by_label(f"Tick finding {number}").check()
    button(page, "Merge the ticked").click()
    expect(page.locator("#finding-4")).to_be_hidden()
    button(page, "Split").click()
    says(page, "#toast", "Split finding 5 off finding 3")
    page.get_by_label("Tick several").select_option(label="All foci to review (1)")
    page.keyboard.press("t")
    button(page, "Reject the ticked").click()
    says(page, "#finding-2", "Rejected")
    assert site.study()["changes"][-1]["findings"] == [2, 3]
    page.keyboard.press("u")
    says(page, "#finding-2", "To review")
    for _ in range(2):
        page.click("#undo")
    expect(page.locator("#finding-4")).to_be_visible()
    expect(page.locator("#finding-5")).to_be_hidden()

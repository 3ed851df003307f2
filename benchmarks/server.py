"""The server's time from settling to a result, and its answers over HTTP with 10,000 studies.

python benchmarks/server.py DATA [--studies N] [--runs N]

DCMTK's storescu sends the real study several times, as of one year after another, so that each
is the prior of the next. The first finds the worker cold. The other rows of the database are
copies of the last, under other names and in every category.
"""

import argparse
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import httpx
from pydicom import dcmread, uid
from speed import FLOOR, timed

from photopeak.server.storage.search import terms
from photopeak.server.storage.store import Store, insert

SETTLE_S = 1
STATES = (
    *(("done", outcome) for outcome in ("identity", "lesions", "review", "no_findings", "signed")),
    *((state, None) for state in ("refused", "not_applicable")),
)


def write_later(study, years, out):
    """The same images, as another study of the same patient."""
    out.mkdir()
    for number, path in enumerate(study.rglob("*.dcm")):
        image = dcmread(path)
        for one in image.iterall():
            if one.VR in ("DA", "DT") and one.value and one.keyword != "PatientBirthDate":
                one.value = f"{int(one.value[:4]) + years}{one.value[4:]}"
            elif one.keyword.endswith(("InstanceUID", "FrameOfReferenceUID")):
                one.value = uid.generate_uid(entropy_srcs=[one.value, str(years)])
        image.save_as(out / f"{number}.dcm", enforce_file_format=True)
    return out


def multiply(data, study_id, count):
    rng = random.Random(0)
    with Store(data).writing() as database:
        study, version = (
            dict(database.execute(f"SELECT * FROM {table} WHERE {key} = ?", [study_id]).fetchone())
            for table, key in (("studies", "id"), ("versions", "study_id"))
        )
        del study["category"]
        for number in range(count):
            (state, outcome), name = rng.choice(STATES), f"Copy, Number {number}"
            changes = {"id": f"{number:016x}", "state": state, "outcome": outcome}
            found_by = terms(name, f"C{number}", study["accession"], study["description"])
            changes |= {"patient_name": name, "patient_id": f"C{number}", "search": found_by}
            changes |= {"received_at": study["received_at"] - rng.uniform(0, 3e7), "prior_id": None}
            insert(database, "studies", **study | changes)
            insert(database, "versions", **version | {"study_id": changes["id"]})
            if outcome == "signed":
                insert(database, "exports", study_id=changes["id"], version=1, state="sent")


def wait_for(condition):
    while not (answer := condition()):
        time.sleep(0.05)
    return answer


class Bench:
    def __init__(self, data, log):
        greeting = wait_for(lambda: re.search(r"(http\S+)/\n.* port (\d+)", log.read_text()))
        url, self.port = greeting.groups()
        token = (data / "first-login.txt").read_text().split()[-1]
        headers = {"Authorization": f"Bearer {token}"}
        self.client = httpx.Client(
            base_url=f"{url}/api", headers=headers, trust_env=False, timeout=60
        )
        self.times_ms = defaultdict(list)

    def call(self, name, method, path, body=None):
        """Its answer. Its time goes under `name`."""
        start = time.perf_counter()
        response = self.client.request(method, path, json=body)
        self.times_ms[name].append(1000 * (time.perf_counter() - start))
        assert response.is_success, f"{name}: {response.text}"
        return response.json() if response.content else None

    def get(self, path):
        return self.client.get(path).json()

    def send(self, folder):
        """Its id, the seconds of sending, and those from settling to the list and its files."""
        known, start = {row["id"] for row in self.get("/studies")["studies"]}, time.time()
        command = [shutil.which("storescu", path=os.defpath), "-aec", "PHOTOPEAK", "+sd"]
        subprocess.run([*command, "127.0.0.1", self.port, folder], check=True)
        sent = time.time()

        def done():
            rows = self.get("/studies")["studies"]
            return [row for row in rows if row["id"] not in known and row["state"] == "done"]

        (row,) = wait_for(done)
        settled = datetime.fromisoformat(row["received_at"]).timestamp() + SETTLE_S
        listed_s = time.time() - settled
        self.get(f"/studies/{row['id']}")
        return row["id"], sent - start, listed_s, time.time() - settled

    def look(self, study, count):
        version = f"{study}/versions/1"
        extent = self.get(f"{version}/extent")
        for n in range(40):
            self.call("Worklist, first page", "GET", "/studies?show=unsigned")
            self.call("Worklist, last page", "GET", f"/studies?offset={max(count - 100, 0)}")
            self.call("Worklist, a search", "GET", f"/studies?search=number {n}")
            self.call("A study, with its comparison", "GET", study)
            self.call("A MIP", "GET", f"{version}/mip?degrees={15 * n % 360}")
        for axis, plane in enumerate(("sagittal", "coronal", "axial")):
            low, high = extent["low_mm"][axis], extent["high_mm"][axis]
            for at in (low + (high - low) * step / 100 for step in range(100)):
                self.call(f"A slice, {plane}", "GET", f"{version}/slices/{plane}?at_mm={at}")
                self.call("A place in the prior", "GET", f"{version}/prior/place?x=0&y=0&z={at}")

    def review(self, study):
        """Every action once, each with the comparison that follows it. It ends as it began."""
        version, detail = f"{study}/versions/1", self.get(study)
        lesion, result = f"{version}/findings/1", detail["result"]
        ids = [one["id"] for one in result["findings"]]

        def undo(name="Undo"):
            changes = self.get(study)["changes"]
            last = [one for one in changes if one["reader"] and not one["is_spent"]][-1]
            self.call(name, "DELETE", f"{version}/changes/{last['id']}")

        def act(*request):
            self.call(*request)
            undo()

        act("Accept or reject", "PUT", f"{lesion}/verdict", {"verdict": "rejected"})
        act(
            "Accept or reject, all",
            "PUT",
            f"{version}/verdicts",
            {"findings": ids, "verdict": "rejected"},
        )
        act("Another site", "PUT", f"{lesion}/site", {"site": "node"})
        act("Locate", "PUT", f"{lesion}/location", {"station": "4R"})
        act("Re-threshold", "PUT", f"{lesion}/threshold", {"value": 2.5, "unit": "suv"})
        act("Correct a pairing", "PUT", f"{lesion}/pairing", {"prior": []})
        act("Choose the prior", "PUT", f"{version}/prior", {"study": detail["link"]["prior"]["id"]})
        point = {"point_lps_mm": result["dismissed"][0]["peak_lps_mm"]}
        added = self.call("Add", "POST", f"{version}/findings", point)["findings"][-1]["id"]
        self.call("Remove", "DELETE", f"{version}/findings/{added}")
        part = self.call("Split", "POST", f"{lesion}/parts")["findings"][-1]["id"]
        act("Merge", "POST", f"{version}/merges", {"findings": [1, part]})
        undo()

    def sign(self, study):
        version, result = f"{study}/versions/1", self.get(study)["result"]
        for alert in result["alerts"]:
            self.call("Acknowledge", "PUT", f"{version}/alerts/{alert['key']}", {})
        if foci := [one["id"] for one in result["findings"] if one["origin"] == "focus"]:
            self.client.put(f"{version}/verdicts", json={"findings": foci, "verdict": "rejected"})
        revision = self.get(version)["revision"]
        self.call("Sign off", "PUT", f"{version}/signature", {"revision": revision})
        wait_for(lambda: self.get(study)["delivery"] == "ready")
        self.call("Reopen", "DELETE", f"{version}/signature")


def measure(data, log, real, count, runs):
    bench = Bench(data, log)
    folders = [write_later(real, years, data.with_name(str(years))) for years in range(runs + 1)]
    floor = statistics.median(timed("-c", FLOOR, folders[0])[0] for _ in range(3))
    ids, *seconds = zip(*map(bench.send, folders), strict=True)
    print(f"| The floor is {floor:.2f} s | First | Warm | Floors |\n|---|---|---|---|")
    names = ("Receiving", "From settling to the worklist", "… to its comparison and all its files")
    for name, (first, *warm) in zip(names, seconds, strict=True):
        median = statistics.median(warm)
        print(f"| {name} | {first:.2f} s | {median:.2f} s | {median / floor:.2f} |")

    multiply(data, ids[-1], count - len(ids))
    prior, study = (f"/studies/{one}" for one in ids[-2:])
    bench.look(study, count)
    for _ in range(2 * runs):
        bench.review(study)
        for verdict in ("rejected", None):
            path = f"{prior}/versions/1/findings/1/verdict"
            bench.call("Accept or reject, in a prior", "PUT", path, {"verdict": verdict})
    for _ in range(runs):
        bench.sign(study)
    print(f"\n| With {count:,} studies | Median | 95th percentile | First |\n|---|---|---|---|")
    for name, times in bench.times_ms.items():
        slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
        print(f"| {name} | {statistics.median(times):.0f} ms | {slow:.0f} ms | {times[0]:.0f} ms |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--studies", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3, choices=range(2, 21), metavar="N")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, log = Path(scratch, "data"), Path(scratch, "log")
        command = [sys.executable, "-m", "photopeak", "serve", "--data", data]
        command += ["--http-port", "0", "--dicom-port", "0", "--settle-seconds", str(SETTLE_S)]
        with log.open("w") as out, subprocess.Popen(command, stdout=out) as server:
            try:
                real = arguments.data / "lung-study" / "dicom"
                measure(data, log, real, arguments.studies, arguments.runs)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()

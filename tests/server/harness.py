"""A server in this process, stepped by hand; a real one in its own; and peers for both."""

import io
import re
import shutil
import sqlite3
import subprocess
import sys
import time
import zipfile
from contextlib import closing, contextmanager
from dataclasses import replace

import httpx
import numpy as np
from pynetdicom import AE, AllStoragePresentationContexts, evt

from photopeak.findings.alerts import alerts_of
from photopeak.findings.finding import Dismissed
from photopeak.findings.statements import Doubt, Normal
from photopeak.imaging.dicom.files import File
from photopeak.pipeline import analyse_study
from photopeak.server.jobs.queue import JobQueue
from photopeak.server.settings import Settings
from photopeak.server.storage import accounts
from photopeak.server.storage.store import Store
from photopeak.server.transport.connections import hurry
from photopeak.server.transport.intake import Intake
from photopeak.server.web.app import create_app
from photopeak.simulation.demo import PLANTED
from tests.findings.examples import WRONG_SEX

LOOPBACK = "127.0.0.1"
PATIENCE_S = 180
MISSED_MM = (118.0, 10.0, -50.0)
"""A hot node that `scripted_analysis` dismisses."""
MOVED_MM = (12.0, -8.0, 35.0)
"""From the study to its prior."""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (answer := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return answer


def scripted_analysis(*arguments, **options):
    """One lesion, one focus and one identity alert, whatever else the networks find."""
    analysis = analyse_study(*arguments, **options)
    labels, kept = np.zeros_like(analysis.labels.array), []
    for number, tumour in enumerate(PLANTED, 1):
        found = min(
            analysis.result.findings,
            key=lambda one: np.linalg.norm(np.subtract(one.peak_lps_mm, tumour.centre_lps_mm)),
        )
        labels[analysis.labels.array == found.id] = number
        doubt = Doubt.UNSURE.stated() if kept else None
        kept.append(found.model_copy(update={"id": number, "doubt": doubt}))
    place = {"site": "node", "side": "left", "location": "left axillary"}
    missed = {"peak_lps_mm": MISSED_MM, "suv_max": 9, "volume_ml": 3}
    script = {
        "dismissed": (Dismissed(**place, **missed, explanation=Normal.MUSCLE.stated()),),
        "findings": tuple(kept),
        "alerts": alerts_of(WRONG_SEX, []),
        "identity": WRONG_SEX,
    }
    result = analysis.result.model_copy(update=script)
    return replace(analysis, result=result, labels=analysis.labels.with_array(labels))


def copy_of(original, data):
    shutil.copytree(original, data, ignore=shutil.ignore_patterns("*.sqlite*"))
    source, copy = (sqlite3.connect(one / "photopeak.sqlite") for one in (original, data))
    with closing(source), closing(copy):
        source.backup(copy)
    return data


def first_login(data):
    return dict(line.split(": ") for line in (data / "first-login.txt").read_text().splitlines())


def file_of(image):
    buffer = io.BytesIO()
    image.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def zipped(images, names=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, image in enumerate(images):
            archive.writestr(names[number] if names else f"study/{number}", file_of(image))
    return buffer.getvalue()


class Api:
    """Calls that must succeed. `client` is there for those that must not."""

    def call(self, method, path, body=None, **options):
        response = self.client.request(method, f"/api{path}", json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def studies(self, **query):
        return self.call("GET", "/studies", params=query)["studies"]

    def study(self, study_id=None):
        """The only one, unless it is named."""
        if study_id is None:
            (study_id,) = (row["id"] for row in self.studies())
        return self.call("GET", f"/studies/{study_id}")

    @property
    def version_path(self):
        return self.path_of(None)

    def path_of(self, study_id):
        study = self.study(study_id)
        return f"/studies/{study['id']}/versions/{study['version']}"

    def resolve(self, study_id=None):
        path, result = self.path_of(study_id), self.study(study_id)["result"]
        for alert in result["alerts"]:
            result = self.call("PUT", f"{path}/alerts/{alert['key']}", {})
        for one in result["findings"]:
            if one["origin"] == "focus" and not one["verdict"]:
                verdict = {"verdict": "rejected"}
                result = self.call("PUT", f"{path}/findings/{one['id']}/verdict", verdict)
        return result

    def sign_off(self, study_id=None):
        revision = self.resolve(study_id)["revision"]
        return self.call("PUT", f"{self.path_of(study_id)}/signature", {"revision": revision})


class InlineWorker:
    def run(self, job, *arguments):
        return job(*arguments)


class Site(Api):
    """Nothing happens between calls, so tests need not wait."""

    def __init__(self, data, **settings):
        from starlette.testclient import TestClient

        settings["analysis"] = {"settle_seconds": 0} | settings.get("analysis", {})
        self.data, self.store, self.settings = data, Store(data), Settings(**settings)
        self.intake = Intake(self.store, self.settings)
        self.queue = JobQueue(self.store, self.settings, InlineWorker())
        accounts.create_first_user(self.store)
        app = create_app(self.store, self.settings, 80)
        self.browser = lambda address=LOOPBACK: TestClient(
            app, client=(address, 1), follow_redirects=False
        )
        self.client = self.browser()
        self.client.headers["Authorization"] = f"Bearer {first_login(data)['token']}"

    def receive(self, *series):
        for content in (file_of(image) for images in series for image in images):
            self.intake.receive(File("image", lambda content=content: io.BytesIO(content)), "test")

    def work(self):
        while self.queue.step():
            pass


class Server(Api):
    """`photopeak serve`, on ports of its own choosing."""

    def __init__(self, data, *options, verify=True):
        self.data, self.log_path = data, data.with_name(f"log-{time.monotonic_ns()}")
        command = [sys.executable, "-m", "photopeak", "serve", "--data", data]
        command += ["--http-port", 0, "--dicom-port", 0, "--settle-seconds", 2, *options]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        wait_for(lambda: "Users:" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"Worklist: (\S+)/", self.log)[1]
        self.dicom_port = int(re.search(r"DICOM: .* port (\d+)", self.log)[1])
        self.client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {first_login(data)['token']}"},
            limits=httpx.Limits(max_keepalive_connections=0),
            timeout=PATIENCE_S,
            verify=verify,
            trust_env=False,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(PATIENCE_S)

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def worker_pid(self):
        return int(wait_for(lambda: re.findall(r"analysis process, (\d+)", self.log))[-1])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait_until(self, state):
        wait_for(lambda: [row["state"] for row in self.studies()] == [state])
        return self.study()


@contextmanager
def association(port, images, title="SCANNER", **options):
    client = AE(title)
    client.acse_timeout = client.dimse_timeout = PATIENCE_S
    for kind in {(one.SOPClassUID, one.file_meta.TransferSyntaxUID) for one in images}:
        client.add_requested_context(*kind)
    handlers = [(evt.EVT_PDU_SENT, hurry)]
    options = {"ae_title": "PHOTOPEAK", "evt_handlers": handlers} | options
    link = client.associate(LOOPBACK, port, **options)
    yield link
    link.release()


def send(port, images, **options):
    """Each image's status."""
    with association(port, images, **options) as link:
        return [link.send_c_store(image).get("Status") for image in images]


class Archive:
    """A destination. `answer` gives the status for each object."""

    def __init__(self, refused_classes=(), tls=None):
        self.held, self.answer = {}, lambda _dataset: 0
        node = AE("ARCHIVE")
        for context in AllStoragePresentationContexts:
            if context.abstract_syntax not in refused_classes:
                node.add_supported_context(context.abstract_syntax)
        handlers = [(evt.EVT_C_STORE, self._store)]
        self._server = node.start_server((LOOPBACK, 0), False, tls, handlers)
        self.port = self._server.server_address[1]
        self.destination = {"ae_title": "ARCHIVE", "host": LOOPBACK, "port": self.port}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.ae.shutdown()

    def _store(self, event):
        if (status := self.answer(event.dataset)) == 0:
            self.held[event.dataset.SOPInstanceUID] = event.dataset
        return status

    def of_kind(self, modality):
        return [one for one in self.held.values() if one.Modality == modality]


def write_settings(data, **sections):
    data.mkdir(exist_ok=True)
    (data / "photopeak.toml").write_text(
        "".join(
            f"[{name}]\n" + "".join(f"{key} = {value!r}\n" for key, value in values.items())
            for name, values in sections.items()
        )
    )

"""A site's own lesion model: the time that it is given, and the review of its lesions."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from photopeak.models import open_models
from photopeak.server.jobs.worker import Analyser, JobError
from photopeak.simulation.demo import PLANTED
from photopeak.workers import WorkerTimeoutError
from tests.server.harness import MISSED_MM


def test_the_time_limit_grows_with_the_models_size():
    large = SimpleNamespace(extra_seconds=1800)
    with (
        patch("photopeak.server.jobs.worker.Worker") as process,
        patch("photopeak.server.jobs.worker.open_models", return_value=large),
    ):
        process().is_stopped, process().run.side_effect = False, WorkerTimeoutError
        with pytest.raises(JobError, match="after 45 minutes"):
            Analyser(None, 15 * 60).run(int)
    assert process().run.call_args.args[1] == 45 * 60


def test_its_lesions_are_reviewed_like_any_wherever_they_lie(empty_site, small_study, monkeypatch):
    def marks(pet, *_):
        places = ((PLANTED[0].centre_lps_mm, 24), (MISSED_MM, 12), ((0, 0, -350), 12))
        balls = [pet.grid.distances_mm(np.array(centre)) < radius for centre, radius in places]
        return pet.with_array(np.any(balls, axis=0).astype(np.uint8))

    model = SimpleNamespace(name="Acme", marks=marks)
    monkeypatch.setattr(open_models(), "imported", {"lesions": model}.get)
    site = empty_site
    site.receive(*small_study)
    site.work()
    path, lesions = site.version_path, site.study()["result"]["automatic"]["lesions"]
    mass, node, belly = sorted(lesions, key=lambda one: -one["suv_max"])
    assert (node["site"] != "lung", site.study()["result"]["automatic"]["lesion_model"]) == (
        True,
        "Acme",
    )
    higher = {"value": 60, "unit": "percent"}
    for one in (mass, node):
        findings = site.call("PUT", f"{path}/findings/{one['id']}/threshold", higher)["findings"]
        assert 0 < findings[one["id"] - 1]["measured"]["volume_ml"] < one["volume_ml"]
    site.call("PUT", f"{path}/findings/{belly['id']}/verdict", {"verdict": "rejected"})
    assert site.sign_off()["totals"]["all"]["count"] == 2
    site.work()
    assert site.study()["delivery"] == "ready"
    (report,) = site.data.glob("studies/*/*/signed-*/reviewed.html")
    assert "Acme" in report.read_text("utf-8")

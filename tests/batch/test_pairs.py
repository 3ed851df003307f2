import shutil
from datetime import datetime
from types import SimpleNamespace

import pytest

import photopeak
from photopeak import pipeline
from photopeak.batch.finding import studies_in
from photopeak.batch.jobs import Entry
from photopeak.batch.pairs import pairs_of
from photopeak.batch.studies import StudyJob
from photopeak.imaging import StudyInfo, write_nifti
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.batch.conftest import HERE, table
from tests.cohorts.phantoms import write_folder
from tests.support import edited, phantom, save


def add_visit(archive, scan, month, factor=1.0, **changes):
    """The lesions' uptake, which is all that is over SUV 4, is multiplied by the factor."""
    (pet, ct), visit = scan, Visit("A", scanned=datetime(2026, month, 14, 10, 30))
    pet = pet.with_array(pet.array + (pet.array - 4).clip(0) * (factor - 1))
    images = edited(list(pet_images(pet, visit)), **changes), ct_images(ct, visit)
    return save(archive / f"visit {12 - month}", *images)


def test_a_new_study_is_compared_with_the_last_and_nothing_is_analysed_twice(
    folders, scan, in_process, monkeypatch
):
    (archive, out), analysed, analyse = folders, [], pipeline.analyse
    assert (table(out / "comparisons.csv"), (out / "comparisons").exists()) == ([], False)
    add_visit(archive, scan, 6, PatientWeight=None)
    current = add_visit(archive, scan, 9, factor=2)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "analyse", lambda *a: analysed.append(a[0]) or analyse(*a))
        counts = photopeak.analyze_archive(archive, out)
    assert (len(analysed), counts.pairs, counts.compared) == (2, 1, 1)

    (row,) = table(out / "comparisons.csv")
    names = ("patient_id", "prior_date", "current_date", "interval_days", "studies_between")
    assert [row[name] for name in names] == ["A", "2026-03-14", "2026-09-14", "184", "1"]
    alone = photopeak.compare(archive / "a", current)
    assert (row["response"], row["same_patient"]) == (alone.response, alone.same_patient.verdict)
    assert row["category"] == alone.category == "PMD"
    assert float(row["target_peak_percent"]) == pytest.approx(alone.target.peak.percent, abs=0.01)
    page = out / row["outputs"] / "comparison.html"
    assert f'href="{row["outputs"]}/comparison.html"' in (out / "index.html").read_text("utf-8")

    written = page.stat().st_mtime_ns
    photopeak.analyze_archive(archive, out)
    assert (page.stat().st_mtime_ns, table(out / "comparisons.csv")) == (written, [row])

    (archive / "a").rename(archive.with_name("away"))
    assert (photopeak.analyze_archive(archive, out).pairs, page.exists()) == (0, False)

    # An edit in place is not measured, so it must not change a comparison either.
    archive.with_name("away").rename(archive / "a")
    prior = out / "studies" / row["prior_study_uid"]
    shutil.copy(prior / "organs.nii.gz", prior / "lesions.nii.gz")
    photopeak.analyze_archive(archive, out)
    assert table(out / "comparisons.csv") == [row]


def test_pairs_keep_the_order_of_the_studies_table(tmp_path):
    """Under a key it is that of the shifted dates, and the true order is not to be told."""
    for case in ("A/2020-01-01", "A/2020-02-01", "B/2024-01-01", "B/2024-02-01"):
        write_folder(tmp_path / case, suv=phantom()[0])
    jobs = [
        StudyJob(SimpleNamespace(out=tmp_path, key=None), one) for one in studies_in(tmp_path, HERE)
    ]
    pairs = pairs_of(dict.fromkeys(jobs[::-1], Entry(files=("result.json",))))
    assert [(one.prior, one.current) for one in pairs] == [tuple(jobs[2:]), tuple(jobs[:2])]


def test_studies_of_unknown_order_get_no_response(tmp_path, in_process):
    pet = phantom()[0]
    for case in "ab":
        write_nifti(pet.with_array(pet.array * 2), tmp_path / f"{case}_suv.nii")
        write_nifti(pet.with_array((pet.array > 2.3).astype("u1")), tmp_path / f"{case}_seg.nii")
    (tmp_path / "o.csv").write_text("study,patient\na,P\nb,P")
    photopeak.analyze_archive(
        tmp_path, tmp_path / "out", masks=tmp_path, overrides=tmp_path / "o.csv"
    )
    (row,) = table(tmp_path / "out" / "comparisons.csv")
    assert (row["status"], row["response"], "earlier" in row["reason"]) == ("refused", "", True)


@pytest.mark.parametrize(
    ("studies", "expected"),
    [
        ([(1, "FDG"), (2, "PSMA"), (3, "Fluorodeoxyglucose")], [(0, 1, 0), (0, 2, 1)]),
        ([(1, ""), (2, "PSMA"), (3, "FDG"), (4, "psma")], [(0, 1, 0), (0, 2, 1), (1, 3, 1)]),
        ([(1, "FDG"), (2, "FDG"), (2, "FDG")], [(0, 1, 0), (0, 2, 1)]),
    ],
)
def test_another_tracer_or_a_second_scan_that_day_is_passed_over(tmp_path, studies, expected):
    def job(number, month, tracer):
        info = StudyInfo(fingerprint="", patient_id="A", date=f"2026-0{month}-01", tracer=tracer)
        study = SimpleNamespace(info=info, name_under=lambda _key: str(number))
        return StudyJob(SimpleNamespace(out=tmp_path, key=None), study)

    jobs = [job(number, *one) for number, one in enumerate(studies)]
    pairs = pairs_of(dict.fromkeys(jobs, Entry(files=("result.json",))))
    assert [(jobs.index(p.prior), jobs.index(p.current), p.between) for p in pairs] == expected

"""The accuracy figures of docs/validation.md.

python benchmarks/accuracy.py DATA [--models DIR] [--patients N] [--seed N]
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from photopeak.analysis import analyse_study
from photopeak.cohorts.anatomies import read_cases
from photopeak.imaging.dicom.reading import read_dicom_study
from photopeak.imaging.masks import components, distance_mm, grown
from photopeak.imaging.nifti import read_nifti
from photopeak.imaging.organs import Organ, is_lung
from photopeak.imaging.resampling import resample, resample_labels
from photopeak.imaging.study import Study, StudyInfo, SuvDerivation
from photopeak.lung.inputs import working_ct
from photopeak.lung.organ_segmentation import organs_on, segment_organs
from photopeak.lung.settings import Delineation
from photopeak.models.store import load_model
from photopeak.simulation.anatomy import anatomy_from_labels
from photopeak.simulation.body import procedural_body
from photopeak.simulation.fields import random_point
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.other_uptake import activate
from photopeak.simulation.patients import random_patient
from photopeak.simulation.physiology import healthy_scene
from photopeak.simulation.scanner import Scanner, scan
from photopeak.simulation.scene import Mass
from photopeak.simulation.tissues import Tissue, organs_of
from photopeak.simulation.warping import warped

BARE_SUV = 2.5


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def bare_threshold(pet, organs):
    """The baseline: islands of SUV 2.5 or more inside the lungs, with no size limit."""
    lungs = is_lung(resample_labels(organs, pet.grid).array)
    return components(lungs & (pet.array >= BARE_SUV))[0]


def real_organs(anatomy, study, reference, models):
    network = load_model("organs", models).network
    found = organs_on(segment_organs(working_ct(study.ct), network), reference.grid).array
    print(f"lung-study: Dice, lungs and tumours {dice(is_lung(found), reference.array > 0):.3f}")
    ct, truth = anatomy.tissues.with_array(anatomy.hu), organs_of(anatomy.tissues.array)
    found = organs_on(segment_organs(working_ct(ct), network), ct.grid).array
    each = (f"{o.name.lower()} {dice(found == o, truth == o):.3f}" for o in list(Organ)[3:])
    print(f"lidc-0001: Dice, lungs {dice(is_lung(found), is_lung(truth)):.3f},", ", ".join(each))


def real_lesions(analysis, reference):
    for one in analysis.result.findings:
        inside = reference.array[reference.grid.nearest_voxel(one.peak_lps_mm)] == 2
        print(
            f"  {np.round(one.peak_lps_mm)} SUVmax {one.suv_max:.2f}, {one.volume_ml:.1f} mL, "
            f"TLG {one.tlg_g:.0f}, in reference: {inside}. {getattr(one, 'reason', 'Lesion.')}"
        )
    print(f"  bare threshold: {bare_threshold(analysis.study.pet, analysis.organs).max()} islands")


def inserted_nodules(study, reference, models, rng):
    """Balls of SUV 4, anywhere that they fit in the reference lungs, eight to a copy."""
    depth = distance_mm(reference.array != 1, reference.grid)
    clear = ~grown(reference.array == 2, reference.grid, 30)
    for diameter in (10, 13, 17):
        tally, others = Counter(), []
        for visibility in (1, 1, 1, 0, 0):
            balls = []
            while len(balls) < 8:
                centre = random_point(rng, clear & (depth > diameter / 2 + 2), reference.grid)
                if all(np.linalg.norm(centre - ball.centre_lps_mm) > 45 for ball in balls):
                    centre += rng.uniform(-2, 2, 3)
                    balls.append(Mass(tuple(centre), diameter, 4, visibility=visibility))
            pet, ct = with_balls(study.pet, study.ct, balls)
            analysis = analyse_study(replace(study, pet=pet, ct=ct), models=models)
            peaks = np.array([one.peak_lps_mm for one in analysis.result.findings])
            islands = pet.grid.to_patient(np.argwhere(bare_threshold(pet, analysis.organs)))
            listed = 0
            for ball in balls:
                listed += np.linalg.norm(peaks - ball.centre_lps_mm, axis=1).min() < 12
                tally["bare"] += np.linalg.norm(islands - ball.centre_lps_mm, axis=1).min() < 12
            kind = "solid" if visibility else "on PET alone"
            tally.update({f"{kind} inserted": len(balls), f"{kind} listed": listed})
            others.append(int(len(peaks) - listed - 2))
        print(f"{diameter} mm: {as_text(tally)}; others besides the mass and upper focus {others}")


def simulated_patients(anatomy, count, models, rng):
    tally, errors = Counter(), {method: [] for method in Delineation}
    for index in range(count):
        body = anatomy if index % 2 else procedural_body(rng)
        scene = random_patient(body, rng, tumours=index % 3)
        images = scan(scene, Scanner.random(rng), rng)
        analysis = analysed(images, models)
        result, grid, labels = analysis.result, images.pet.grid, analysis.labels.array
        truths = (images.avid, images.necrotic, images.tumour_suv)
        avid, core, tumour_suv = (resample(volume, grid).array for volume in truths)
        truth, sizes = components(avid + core >= 0.5)
        near_truth = grown(truth > 0, grid, 5)
        islands = bare_threshold(images.pet, analysis.organs)
        for number in np.flatnonzero(sizes * grid.voxel_ml >= 1):
            mask = (truth == number) & (avid >= core)
            hits = [lesion for lesion in result.lesions if (labels[mask] == lesion.id).any()]
            tally.update(tumours=1, lesion=bool(hits), listed=labels[mask].any())
            tally["bare found"] += islands[mask].any()
            own = grown(truth == number, grid, 8)
            true = np.array([avid[own].sum(), tumour_suv[own].sum()]) * grid.voxel_ml
            for method in errors if hits else ():
                found = [(h.by_method[method].volume_ml, h.by_method[method].tlg_g) for h in hits]
                errors[method].append(np.sum(found, axis=0) / true - 1)
        tally["false lesions"] += sum(not near_truth[labels == k.id].any() for k in result.lesions)
        tally["bare false"] += len(set(islands.flat) - set(islands[near_truth]) - {0})
        kind = "diseased" if scene.tumours else "negative"
        tally.update([kind, f"{kind} called {result.triage}"])
        if scene.tumours and result.triage == "no_findings":
            print("  missed:", [f"{m.diameter_mm:.0f} mm, SUV {m.suv:.1f}" for m in scene.tumours])
        tally.update(f"caution '{caution[:24]}'" for caution in result.cautions)
    print(f"{count} simulated patients: {as_text(tally)}")
    for method, relative in errors.items():
        volume, tlg = np.median(np.abs(relative), axis=0)
        print(f"  {method}: median error of volume {volume:.0%}, of TLG {tlg:.0%}")


def quiet_patients(anatomy, count, models, rng):
    """Healthy, with any myocardial uptake and any scanner."""
    tally = Counter()
    for index in range(count):
        scene = healthy_scene(warped(anatomy if index % 2 else procedural_body(rng), rng), rng)
        activate(scene, Tissue.MYOCARDIUM, rng.uniform(1.5, 14), rng)
        result = analysed(scan(scene, Scanner.random(rng), rng), models).result
        outcome = "caution only" if result.cautions and not result.findings else result.triage
        tally[f"{'lidc-0001' if index % 2 else 'procedural'} {outcome}"] += 1
    print(f"{count} quiet patients: {as_text(tally)}")


def analysed(images, models):
    info, suv = StudyInfo(fingerprint=""), SuvDerivation(rule="")
    return analyse_study(Study(pet=images.pet, ct=images.ct, info=info, suv=suv), models=models)


def as_text(tally):
    return ", ".join(f"{name} {count}" for name, count in sorted(tally.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--patients", type=int, default=120)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    data, models, rng = arguments.data, arguments.models, np.random.default_rng(arguments.seed)
    study = read_dicom_study(data / "lung-study/dicom")
    reference = read_nifti(data / "lung-study/reference-mask.nii.gz")
    (case,) = read_cases(data / "anatomy/lidc-0001")
    unseen = anatomy_from_labels(case.labels, case.label_names, rng, case.ct)
    real_organs(unseen, study, reference, models)
    real_lesions(analyse_study(study, models=models), reference)
    inserted_nodules(study, reference, models, rng)
    simulated_patients(unseen, arguments.patients, models, rng)
    quiet_patients(unseen, arguments.patients // 3, models, rng)


if __name__ == "__main__":
    main()

"""An imported model against nnU-Net's own predictor: time, peak memory and agreement.

python benchmarks/baseline.py DATA [--study real|whole-body] [--runs N]

The network is untrained, and of nnU-Net's usual size. Each side is one process, from a NIfTI
PET to a NIfTI mask, with one fold, a step of half a patch and no mirroring. This script imports
nothing large itself, because a child's peak memory starts from its parent's.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import timed

HERE = Path(__file__).parent
STUDIES = {"real": "lung-study/dicom", "whole-body": "whole-body-pet"}
PRECISIONS = ("float32", "bfloat16")
WRITE = """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
from nnunet_peer import Shape, write_model
shape = Shape(spacing=(4.0,) * 3, patch=(128,) * 3, features=(32, 64, 128, 256, 320, 320))
write_model(pathlib.Path(sys.argv[2]), shape).rename(sys.argv[3])
"""
THEIRS = """
import sys
sys.path.insert(0, sys.argv[1])
from nnunet_peer import predict
predict(sys.argv[2], [sys.argv[3]], sys.argv[4])
"""
OURS = """
import pathlib, sys
from photopeak.workers import spare_blas_threads
spare_blas_threads()
from photopeak.imaging import read_nifti, save_volume
from photopeak.models import Models
models, pet, out = map(pathlib.Path, sys.argv[1:])
model, pet = Models(models).imported("lesions"), read_nifti(pet)
save_volume(model.marks(pet, pet), out, model.precision)
"""
COMPARE = """
import sys, nibabel
images = [nibabel.as_closest_canonical(nibabel.load(path)) for path in sys.argv[1:]]
ours, theirs = (image.get_fdata() > 0 for image in images)
print(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
print(images[0].header["descrip"].item().decode())
"""
TO_LPS = """
import sys, SimpleITK as sitk
sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(sys.argv[1]), "LPS"), sys.argv[2])
"""


def median(runs, *arguments):
    seconds, peaks_mb = zip(*(timed(*arguments) for _ in range(runs)), strict=True)
    return statistics.median(seconds), max(peaks_mb)


def compare(name, study, scratch, runs):
    suv, pet, theirs = (scratch / f"{name}-{one}.nii.gz" for one in ("suv", "pet", "theirs"))
    timed("-m", "photopeak", "suv", study, "--out", suv)
    timed("-c", TO_LPS, suv, pet)
    their_s, their_mb = median(runs, "-c", THEIRS, HERE, scratch / "folder", pet, theirs)
    print(f"| {name} | nnU-Net | {their_s:.1f} s | | {their_mb:.0f} MB | | |", flush=True)
    for precision in PRECISIONS:
        ours = scratch / f"{name}-{precision}.nii.gz"
        seconds, mb = median(runs, "-c", OURS, scratch / precision, pet, ours)
        said = subprocess.check_output([sys.executable, "-c", COMPARE, ours, theirs], text=True)
        dice, used = said.split()
        print(
            f"| {name} | Photopeak, {used} | {seconds:.1f} s | {seconds / their_s:.2f} "
            f"| {mb:.0f} MB | {mb / their_mb:.2f} | {float(dice):.4f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--study", choices=STUDIES, action="append")
    parser.add_argument("--runs", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        timed("-c", WRITE, HERE, scratch, scratch / "folder")
        for precision in PRECISIONS:
            options = ("--task", "lesions", "--precision", precision, "--out", scratch / precision)
            timed("-m", "photopeak", "models", "import", scratch / "folder", *options)
        print("| Study | Runner | Time | Share | Memory | Share | Dice |\n" + "|---" * 7 + "|")
        for name in given.study or STUDIES:
            compare(name, given.data / STUDIES[name], scratch, given.runs)


if __name__ == "__main__":
    main()

"""Whole-process time and peak memory, each against its floor in the same run.

python benchmarks/speed.py DATA [--runs N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLOOR = """
import pathlib, sys, pydicom
for path in pathlib.Path(sys.argv[1]).rglob("*.dcm"):
    pydicom.dcmread(path).pixel_array
"""
# In a process of its own, because a child's peak memory starts from its parent's.
ENLARGE = """
import pathlib, sys, pydicom
source, target = map(pathlib.Path, sys.argv[1:])
for path in source.rglob("*.dcm"):
    image = pydicom.dcmread(path)
    x, y, z = image.ImagePositionPatient
    for part in range(10):
        image.ImagePositionPatient = [x, y, round(z + 0.327 * (part - 4.5), 4)]
        image.SOPInstanceUID = pydicom.uid.generate_uid()
        image.save_as(target / f"{image.SOPInstanceUID}.dcm")
"""
WARM = """
import sys, time, photopeak
for _ in range(2):
    start = time.perf_counter()
    photopeak.analyze(*sys.argv[1:])
print(time.perf_counter() - start)
"""


def timed(*arguments):
    """Seconds and peak MB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(name, command, folder, out, runs):
    """The runs alternate, so that both meet the same machine. The first pair warms the caches."""
    ours = ("-m", "photopeak", command, folder, "--out", out)
    pairs = [(timed("-c", FLOOR, folder), timed(*ours)) for _ in range(runs + 1)][1:]
    floor, seconds = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    peak_mb = max(pair[1][1] for pair in pairs)
    print(
        f"| {name} | {floor:.2f} s | {seconds:.2f} s | {seconds / floor:.1f} | {peak_mb:.0f} MB |"
    )
    return floor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    study, runs = arguments.data / "lung-study/dicom", arguments.runs
    print("| Work | Floor | Photopeak | Ratio | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        out, large = Path(scratch), Path(scratch, "large")
        floor = compare("`analyze`, real study", "analyze", study, out / "real", runs)
        warm = float(subprocess.check_output([sys.executable, "-c", WARM, study, out / "real"]))
        print(f"| Python, second call | {floor:.2f} s | {warm:.2f} s | {warm / floor:.1f} | |")
        compare("`organs`, real study", "organs", study, out / "organs.nii.gz", runs)
        compare("`suv`, its corrected PET", "suv", study / "pet-ac", out / "a.nii.gz", runs)
        whole_body = arguments.data / "whole-body-pet/dicom/pet"
        compare("`suv`, whole-body PET", "suv", whole_body, out / "b.nii.gz", runs)
        large.mkdir()
        timed("-c", ENLARGE, study, large)
        compare("`analyze`, ten times the slices", "analyze", large, out / "ten", 1)
        compare("`suv`, ten times the slices", "suv", large, out / "c.nii.gz", 1)


if __name__ == "__main__":
    main()

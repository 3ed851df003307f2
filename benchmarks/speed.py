"""Time and peak memory through each interface, each against its floor in the same run.

python benchmarks/speed.py DATA [PART ...] [--runs N]

It imports nothing large itself, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
FLOOR = """
import pathlib, sys, pydicom
for path in pathlib.Path(sys.argv[1]).rglob("*.dcm"):
    pydicom.dcmread(path).pixel_array
"""
WARM = """
import statistics, sys, time, photopeak
times = []
for _ in range(4):
    start = time.perf_counter()
    getattr(photopeak, sys.argv[1])(*sys.argv[2:])
    times.append(time.perf_counter() - start)
print(statistics.median(times[1:]))
"""
SCORE = (
    "--calcium",
    "10.7 mg/dL",
    "--pth",
    "91.3 pg/mL",
    "--ct",
    "right-lower",
    "--mibi",
    "negative",
)


def timed(*arguments):
    """Seconds, and the peak MB of the largest process."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def printed_number(*arguments):
    return float(subprocess.check_output([sys.executable, *map(str, arguments)]))


def row(name, floor, seconds, peak_mb=None):
    against = (f"{floor:.2f} s", f"{seconds / floor:.2f}") if floor else ("", "")
    memory = f"{peak_mb:.0f} MB" if peak_mb else ""
    print(f"| {name} | {against[0]} | {seconds:.2f} s | {against[1]} | {memory} |", flush=True)


class Suite:
    def __init__(self, data, scratch, studies, runs):
        self.data, self.scratch, self.studies, self.runs = data, scratch, studies, runs
        self.real = data / "lung-study/dicom"

    def compare(self, name, command, folder, *options, read=None):
        """The runs alternate, so that both meet the same machine. The first warms the caches."""
        ours = ("-m", "photopeak", command, folder, *options)
        pairs = [(timed("-c", FLOOR, read or folder), timed(*ours)) for _ in range(self.runs + 1)][
            1:
        ]
        floor, seconds = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        row(name, floor, seconds, max(pair[1][1] for pair in pairs))
        return floor, seconds

    def analyze(self, name, study, warm=True):
        out = tempfile.mkdtemp(dir=self.scratch)
        floor, _ = self.compare(f"`analyze`, {name}", "analyze", study, "--out", out)
        if warm:
            row("… in Python, warm", floor, printed_number("-c", WARM, "analyze", study, out))

    def made(self, kind, *arguments):
        """A study from studies.py, made once."""
        study = self.studies / "-".join([kind, *(Path(str(word)).name for word in arguments)])
        if not study.exists():
            timed(HERE / "studies.py", kind, study, *arguments)
        return study

    def real_study(self):
        self.analyze("real study", self.real)

    def compressed(self):
        for name, kind in (("JPEG 2000", "jpeg-2000"), ("JPEG Lossless", "jpeg-lossless")):
            self.analyze(f"real study in {name}", self.made("compressed", self.real, kind), False)

    def whole_body(self):
        self.analyze("simulated whole body, 500 slices", self.made("whole-body", 250, 250))
        self.analyze(
            "the same with 300 metastases", self.made("whole-body", 250, 250, 200, 300), False
        )

    def large_study(self):
        study = self.made("whole-body", 640, 1500, 440)
        self.analyze("the same with a 440 × 440 × 640 PET and 1,500 CT slices", study, False)

    def follow_up(self):
        """The floor reads both studies."""
        both, out = self.made("later", self.real), tempfile.mkdtemp(dir=self.scratch)
        self.compare(
            "`compare`, real study and a later copy",
            *("compare", both / "prior", both / "current", "--out", out),
            read=both,
        )

    def commands(self):
        out, pet = self.scratch, self.data / "whole-body-pet/dicom/pet"
        self.compare(
            "`analyze --dicom`, real study", "analyze", self.real, "--dicom", "--out", out / "d"
        )
        self.compare(
            "`analyze --volumes --smooth 6`",
            "analyze",
            self.real,
            "--volumes",
            "--smooth",
            6,
            "--out",
            out / "v",
        )
        timed("-m", "photopeak", "key", "new", out / "key")
        self.compare(
            "`analyze --pseudonymise`",
            "analyze",
            self.real,
            "--pseudonymise",
            out / "key",
            "--out",
            out / "p",
        )
        mask = ("--mask", out / "d/lesions.nii.gz", "--out", out / "m")
        self.compare("`measure`, real study and its lesion", "measure", self.real, *mask)
        mask = ("--mask", next((pet.parent / "rtstruct").iterdir()), "--out", out / "s")
        self.compare("`measure`, real whole-body PET and its RTSTRUCT", "measure", pet, *mask)
        self.compare("`organs`, real study", "organs", self.real, "--out", out / "organs.nii.gz")
        self.compare("`inspect`, real study", "inspect", self.real)
        self.compare(
            "`suv`, its corrected PET", "suv", self.real / "pet-ac", "--out", out / "a.nii.gz"
        )
        self.compare("`suv`, real whole-body PET", "suv", pet, "--out", out / "b.nii.gz")
        floor, _ = self.compare("`identity`, real whole-body PET", "identity", pet)
        row("… in Python, warm", floor, printed_number("-c", WARM, "check_identity", pet))
        for words in (("--help",), ("parathyroid", "score", *SCORE)):
            times = [timed("-m", "photopeak", *words) for _ in range(3 * self.runs)]
            row(f"`{' '.join(words[:2])}`", 0, *map(statistics.median, zip(*times, strict=True)))

    def batch_of(self, study, count, *options):
        archive, out = self.made("copies", study, count), tempfile.mkdtemp(dir=self.scratch)
        return timed("-m", "photopeak", "batch", archive, "--out", out, *options)

    def batch(self):
        """The difference between two batches leaves out the start."""
        for name, options in (("`batch`", ()), ("`batch --identity-only`", ("--identity-only",))):
            floor = statistics.median(timed("-c", FLOOR, self.real)[0] for _ in range(self.runs))
            (few, _), (many, peak_mb) = (self.batch_of(self.real, n, *options) for n in (4, 20))
            row(f"{name}, warm, each real study", floor, (many - few) / 16, peak_mb)

    def batch_memory(self):
        timed("-m", "photopeak", "demo", "--out", self.scratch / "demo")
        for count in (20, 200):
            measured = self.batch_of(self.scratch / "demo/simulated-study", count)
            row(f"`batch`, {count} demo studies", 0, *measured)

    def server(self):
        print(flush=True)
        subprocess.run([sys.executable, HERE / "server.py", self.data], check=True)


def main():
    parts = ["real_study", "compressed", "whole_body", "large_study", "follow_up", "commands"]
    parts += ["batch", "batch_memory", "server"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default, all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--studies", type=Path, help="a folder that keeps the made studies")
    arguments = parser.parse_args()
    print("| Work | Floor | Photopeak | Ratio | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        suite = Suite(
            arguments.data, Path(scratch), arguments.studies or Path(scratch), arguments.runs
        )
        for part in arguments.parts or parts:
            getattr(suite, part)()


if __name__ == "__main__":
    main()

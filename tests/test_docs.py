"""Every command in the README and docs/, run as it is written, among its placeholders.

A block of code runs in order in one folder. `[optional]` parts are included, and `a|b` gives both.
A command runs to its end and must succeed, with these exceptions:

- A command's bare name in a sentence, such as `photopeak user`, is run with --help.
- A network's training reads its inputs, and is stopped at its first batch's loss; the bundled
  weights then stand in for its model. With --start-from it finishes, after one small step.
- `serve` reads its settings and opens its data, and is stopped before it listens. The API's calls
  go to a real server, with its port and its study's ID in place of those in the text.
- Benchmarks, and the commands for a cluster, go through their own argument parsers only.
- Nothing is installed: pip's extras must exist, and the scripts run up to what they would start.
- An absolute path is taken to lie in the folder.

The inputs are simulated, but for 14 real MIPs, 22 real chests and one real label map.
"""

import argparse
import csv
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from datetime import datetime
from importlib import import_module
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.main import get_command

import photopeak
from photopeak.cli import app
from photopeak.imaging.geometry import Grid
from photopeak.imaging.nifti import write_nifti
from photopeak.imaging.resampling import resample
from photopeak.parathyroid.scans import GLANDS
from photopeak.parathyroid.simulation import HEADER, simulated_rows
from photopeak.simulation.dicom_export import Visit, write_dicom
from photopeak.tables import write_table
from tests.cohorts.phantoms import write_folder
from tests.server.harness import Server, Site
from tests.support import run

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^ *(\$ )?(photopeak|python3?|pip|dask|srun|api) ", re.MULTILINE)
ONE_SMALL_STEP = "--steps 1 --workers 0 --set patch_shapes=[[16,16,16]] --set batch_size=2"


class Stopped(BaseException):
    pass


def stop(*_, **__):
    raise Stopped


def examples():
    """Each distinct one, as (language, text)."""
    found = {}
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        text = page.read_text("utf-8")
        spans = [
            ("span", " ".join(s.split())) for s in re.findall("`([^`]+)`", BLOCK.sub("", text))
        ]
        for language, code in BLOCK.findall(text) + spans:
            if language == "python" or COMMAND.search(code):
                name = f"{page.stem}: {code.splitlines()[0][:60]}"
                found.setdefault(code, pytest.param(language, code, id=name))
    return list(found.values())


def commands_in(code):
    """Each command's words. Where there are prompts, the other lines are output."""
    lines = code.replace("\\\n", " ").splitlines()
    for line in [line[2:] for line in lines if line.startswith("$ ")] or lines:
        words = shlex.split(re.sub(r"\[(--[^\]]*)\]", r"\1", line), comments=True)
        if words and not re.match(r"(export )?\w+=", " ".join(words)):
            for chosen in product(*(word.split("|") for word in words if word != "&")):
                yield [re.sub("^TASK$", "identity", word).removeprefix("/") for word in chosen]


def parse(command, words):
    """Gives them to a Click or Typer command's parser, and runs nothing."""
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("command", list(words))


@pytest.fixture(scope="module")
def placeholders(demo, tmp_path_factory):
    root = tmp_path_factory.mktemp("placeholders")
    grid = Grid.axial(*demo.ct.grid.bounds_mm, 7)
    pet, ct = resample(demo.pet, grid), resample(demo.ct, grid, -1000)
    write_dicom(pet, ct, root / "STUDY", Visit("A"))
    write_dicom(pet, ct, root / "current", Visit("A", scanned=datetime(2026, 6, 14, 10, 30)))
    for name in ("PATH", "ARCHIVE/a", "prior"):
        shutil.copytree(root / "STUDY", root / name)
    shutil.make_archive(root / "study", "zip", root / "STUDY")
    for name, volume in (("SUV", pet), ("CT", ct), ("STUDY_OR_CT", ct)):
        write_nifti(volume, root / f"{name}.nii.gz")
    write_nifti(pet.with_array((pet.array > 5).astype("uint8")), root / "MASK.nii.gz")
    for number, name in enumerate("abc"):
        suv = pet.with_array(pet.array * (1 + number / 10))
        mask = pet.with_array((pet.array > 5).astype("uint8"))
        write_folder(root / "COHORT" / name, SUV=suv, CT=ct, SEG=mask)
    weighed = (
        (*row, *(300 if gland in row[-1] else None for gland in GLANDS))
        for row in simulated_rows(60, seed=0)
    )
    write_table(root / "TABLE", [*HEADER, *(f"weight {gland} (mg)" for gland in GLANDS)], weighed)
    shutil.copytree(ROOT / "examples", root / "examples")
    return root


def write_mip_table(mips, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in ("images", "lungs", "tumours", "organs-3d"):
        (path.parent / name).symlink_to(mips / name)
    path.write_text("\n".join((mips / "cohort.csv").read_text().splitlines()[:15]))


def write_chests(chests, folder):
    """Just enough of each sex to train on."""
    with (chests / "cohort.csv").open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["sex"])
    folder.mkdir(parents=True)
    rows = rows[:8] + rows[-14:]
    for row in rows:
        (folder / row["id"]).symlink_to(chests / row["id"])
    write_table(folder / "cohort.csv", list(rows[0]), (list(row.values()) for row in rows))


@pytest.fixture
def folder(code, placeholders, request, tmp_path, monkeypatch):
    """The working folder, with the inputs that this example names."""
    monkeypatch.chdir(tmp_path)
    read = re.sub(r"--out \S+", "", code)
    for source in placeholders.iterdir():
        if re.search(rf"[ \"]{re.escape(source.name)}\b", read):
            (shutil.copytree if source.is_dir() else shutil.copy)(source, source.name)
    if table := re.search(
        r"photopeak \S+ (identity|triage|landmarks|TASK) ((DATA|TABLE)\S*)", code
    ):
        write_mip_table(request.getfixturevalue("data") / "mips", tmp_path / table[2])
    if chests := re.search(r"photopeak \S+ chest (DATA\S*)", code):
        write_chests(request.getfixturevalue("data") / "chests", tmp_path / chests[1])
    if "photopeak train anatomy DATA" in code:
        case = request.getfixturevalue("data") / "anatomy" / "totalseg-s0004"
        shutil.copytree(case, tmp_path / "DATA" / case.name, copy_function=shutil.copyfile)
    if "photopeak models import" in code:
        import_module("tests.nnunet.folders").write_placeholders(code, tmp_path)
    if "same-patient PAIRS" in code:
        (tmp_path / "PAIRS").mkdir()
        for path in sorted((request.getfixturevalue("data") / "repeat-organs").glob("fdg-*"))[:40]:
            (tmp_path / "PAIRS" / path.name).symlink_to(path)
    if "photopeak user" in code:
        Site(tmp_path / "DIR")
    return tmp_path


def run_photopeak(words, monkeypatch):
    if "--scheduler" in words:
        return parse(get_command(app), words)
    monkeypatch.setattr(sys, "stdin", io.StringIO("a password for the example\n"))
    monkeypatch.setattr("photopeak.server.service.serve", stop)
    if words[0] == "train" and "--start-from" in words:
        words = [*words, *ONE_SMALL_STEP.split()]
    elif words[0] == "train":
        monkeypatch.setattr(pytest.importorskip("torch").Tensor, "backward", stop)
    try:
        done = run(*words)
    except Stopped:
        if words[0] == "train":
            weights = Path(photopeak.__file__).parent / "models" / "weights"
            shutil.copytree(weights, words[words.index("--out") + 1], dirs_exist_ok=True)
        return None
    assert done.status == 0, f"photopeak {shlex.join(words)}\n{done.err}"
    return None


def run_script(words, monkeypatch):
    script, parse_args, started = ROOT / words[0], argparse.ArgumentParser.parse_args, []
    monkeypatch.setattr(sys, "argv", words)
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    if script.parent.name == "scripts":
        environment = SimpleNamespace(install=check_extras, run=lambda *each: started.append(each))
        monkeypatch.setitem(sys.modules, "environment", environment)
        runpy.run_path(str(script), run_name="__main__")
        ((module, *arguments),) = started
        assert module == "pytest" or parse(get_command(app), arguments) is None
        return
    assert "parse_args()" in script.read_text("utf-8"), "without a parser it would run to its end"
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", lambda p: stop(parse_args(p)))
    with pytest.raises(Stopped):
        runpy.run_path(str(script), run_name="__main__")


def check_extras(typed=""):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(re.findall(r"\w+", typed)) <= project["optional-dependencies"].keys()


def call_the_api(code, study, folder):
    if not (shutil.which("bash") and shutil.which("curl")):
        pytest.skip("needs bash and curl")
    shutil.make_archive(folder / "study", "zip", study)
    with Server(folder / "data") as server:
        token = server.client.headers["Authorization"].split()[1]
        script, study_id = f"TOKEN={token}\n", re.search(r"\b[0-9a-f]{16}\b", code)[0]
        script += 'curl() { command curl --silent --noproxy "*" --fail-with-body "$@"; }\n'
        code, addresses = re.subn(r"http://[\w.:]+", server.url, code)
        assert addresses == 1
        for line in code.splitlines():
            line = line.replace(study_id, "".join(row["id"] for row in server.studies()))
            if not line.startswith("api "):
                script += line + "\n"
                continue
            done = subprocess.run(["bash", "-c", script + line], capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
            if "--data-binary" in line:
                server.wait_until("done")


@pytest.mark.parametrize(("language", "code"), examples())
def test_it_runs_as_written(language, code, folder, request):
    if language == "python":
        return exec(code, {})
    if code.startswith("api()"):
        return call_the_api(code, request.getfixturevalue("demo_folder"), folder)
    for program, *words in commands_in(code):
        with pytest.MonkeyPatch.context() as monkeypatch:
            if program == "photopeak":
                is_a_name = language == "span" and bool(re.fullmatch("[a-z]+", "".join(words)))
                run_photopeak(words + ["--help"] * is_a_name, monkeypatch)
            elif program in ("python", "python3"):
                run_script(words, monkeypatch)
            elif program == "pip":
                assert (len(words), words[0], words[1][0]) == (2, "install", ".")
                check_extras(words[1])
            else:
                dask = words if program == "srun" else [program, *words]
                assert dask[0] == "dask", f"this test does not know how to run {program}"
                parse(pytest.importorskip(f"distributed.cli.dask_{dask[1]}").main, dask[2:])
    return None


def test_the_pages_are_searched_for_each_kind_of_example():
    found = [each.values for each in examples()]
    assert {"", "sh", "span", "python"} <= {language for language, _ in found}
    assert any("parathyroid miami" in code for _, code in found)

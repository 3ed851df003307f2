"""The checkout's own environment, in .venv, for the scripts beside this file."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras=""):
    if not PYTHON.exists():
        if not (3, 11) <= sys.version_info[:2] <= (3, 13):
            sys.exit(f"Photopeak needs Python 3.11 to 3.13, and this is {sys.version.split()[0]}.")
        venv.create(ROOT / ".venv", symlinks=os.name != "nt")
    if subprocess.run([PYTHON, "-m", "pip", "--version"], capture_output=True).returncode:
        run("ensurepip")
    run("pip", "install", "--quiet", "--editable", f".{extras}")
    run("compileall", "-q", "src")  # pip compiles nothing of an editable install.


def run(module, *arguments):
    """Runs a module of the environment in the checkout, and exits with its status if it fails."""
    if status := subprocess.run([PYTHON, "-m", module, *arguments], cwd=ROOT).returncode:
        sys.exit(status)

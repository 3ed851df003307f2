# Sourced by the scripts beside it: makes .venv, and installs the checkout with the given extras.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

install_photopeak() {
  [ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
  .venv/bin/pip install --quiet --editable ".${1:-}"
}

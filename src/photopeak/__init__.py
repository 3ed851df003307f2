"""Lung lesions in FDG PET/CT, from a DICOM folder to a checked report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from photopeak.errors import RefusalError
from photopeak.version import VERSION

if TYPE_CHECKING:
    from photopeak.imaging.options import ReadOptions
    from photopeak.results import Result
    from photopeak.workflow.identity import check_identity
    from photopeak.workflow.study import analyze

__version__ = VERSION
__all__ = ["ReadOptions", "RefusalError", "Result", "analyze", "check_identity"]

_HOMES = {
    "ReadOptions": "imaging.options",
    "Result": "results",
    "analyze": "workflow.study",
    "check_identity": "workflow.identity",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'photopeak' has no attribute {name!r}")
    return getattr(import_module(f"photopeak.{_HOMES[name]}"), name)

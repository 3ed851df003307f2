"""The card that travels with each network."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    task: str
    sha256: str
    """Of the ONNX file. Its first twelve digits are the model's version."""
    photopeak_version: str
    command: str
    seed: int
    recipe: dict[str, Any]
    cases: dict[str, str]
    """Each training case, and what it gave."""
    organ_model: str = ""
    """The version of the Organ CNN that labelled the unlabelled CTs, if another model did."""
    folds: dict[str, int] = {}
    """Of an ensemble: each training case's fingerprint, and the member that never saw it."""
    settings: dict[str, Any] = {}
    """What it takes to use the network, such as its calibration."""
    data: str = "Simulated from the cases listed, and from the procedural body."
    licence: str = "As the training data's licences allow."
    results: tuple[str, ...] = ()
    limits: tuple[str, ...] = ("Not yet validated.",)

    @property
    def version(self) -> str:
        return self.sha256[:12]

"""How each 2D network is trained, as data."""

from typing import Literal

from pydantic import PositiveInt

from photopeak.identity import Framing
from photopeak.records import Record


class Pose(Record):
    """The largest random changes. Zoom and stretch are natural logarithms."""

    turn_degrees: float = 6
    zoom: float = 0.07
    stretch: float = 0.05
    shift_pixels: float = 8


class MipRecipe(Record):
    widths: tuple[int, ...]
    epochs: PositiveInt
    batch_size: PositiveInt = 32
    passes_per_epoch: PositiveInt = 1
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: float = 3e-3
    pose: Pose = Pose()
    folds: PositiveInt = 5
    patience: int = 0
    """Stop after so many epochs without a better validation loss, and keep the best weights."""

    def rate_at(self, progress: float) -> float:
        if self.patience:
            return self.learning_rate
        return self.learning_rate * min(progress / 0.04, 1, (1 - progress) / 0.7)


class IdentityRecipe(MipRecipe):
    architecture: Literal["regions", "paper", "resnet50"]
    framing: Framing
    network_for_each_attribute: bool = False
    other_scanners: bool = True
    """Vary blur, noise, contrast, coverage and arms. The paper adds only noise."""


class TriageRecipe(MipRecipe):
    warp_pixels: float
    """The standard deviation of a smooth distortion."""
    rising_epochs: PositiveInt
    level_epochs: PositiveInt
    """The learning rate rises until the first, and falls from the second, or from halfway if that
    is sooner."""

    def rate_at(self, progress: float) -> float:
        epoch = progress * self.epochs
        falling = max(self.epochs - self.level_epochs, self.epochs / 2)
        return self.learning_rate * min(
            epoch / self.rising_epochs, 1, (self.epochs - epoch) / falling
        )


_PAPER = IdentityRecipe(
    architecture="paper",
    widths=(16, 32, 32, 64),
    framing="whole",
    network_for_each_attribute=True,
    other_scanners=False,
    pose=Pose(turn_degrees=5, zoom=0.05, stretch=0, shift_pixels=2),
    passes_per_epoch=5,
    optimiser="adam",
    learning_rate=1e-3,
    epochs=50,
    patience=8,
)
IDENTITY_RECIPES = {
    "default": IdentityRecipe(
        architecture="regions", widths=(24, 48, 96, 128), framing="trunk", epochs=40
    ),
    "paper": _PAPER,
    "resnet50": _PAPER.model_copy(
        update={
            "architecture": "resnet50",
            "widths": (64, 128, 256, 512),
            "network_for_each_attribute": False,
            "learning_rate": 3e-4,
            "epochs": 25,
        }
    ),
}
LANDMARKS_RECIPE = MipRecipe(
    widths=(16, 32, 64), epochs=60, pose=Pose(zoom=0.28, stretch=0.08, shift_pixels=12)
)
TRIAGE_RECIPE = TriageRecipe(
    widths=(32, 48, 64, 96),
    epochs=190,
    rising_epochs=6,
    level_epochs=90,
    batch_size=16,
    folds=4,
    pose=Pose(zoom=0.15, stretch=0.08, shift_pixels=14),
    warp_pixels=1.5,
)

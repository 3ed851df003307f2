"""How each network is trained, as data."""

from pydantic import BaseModel, ConfigDict, PositiveInt


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True)

    widths: tuple[int, int, int, int]
    steps: PositiveInt
    batch_size: int
    patch_shapes: tuple[tuple[int, int, int], ...]
    """One is drawn for each step, so that the network cannot rely on where a patch ends."""
    learning_rate: float = 2.5e-3
    fine_tuning_rate: float = 1.2e-3
    steps_per_scan: int = 4
    """Simulating a scan costs about as much as a step, so each serves several."""
    scans_kept: int = 48
    procedural_bodies: PositiveInt = 10
    procedural_share: float = 0.17
    self_training_from: tuple[float, ...] = ()
    """When, as shares of the run, the network labels the unlabelled CTs and learns from them."""


RECIPES = {
    "organs": Recipe(
        widths=(8, 32, 64, 96),
        steps=6000,
        batch_size=2,
        patch_shapes=((56, 56, 56), (32, 64, 88), (72, 48, 48), (48, 48, 72)),
        self_training_from=(0.4, 0.65),
    ),
    "lesions": Recipe(
        widths=(16, 32, 48, 64),
        steps=5000,
        batch_size=4,
        patch_shapes=((40, 40, 40), (32, 40, 56), (48, 40, 40), (32, 48, 48)),
    ),
}

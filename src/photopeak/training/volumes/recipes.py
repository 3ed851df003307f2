"""How each 3D network is trained, as data."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from photopeak.anatomy import SPACING_MM
from photopeak.errors import RefusalError
from photopeak.models import SIZE_STEP
from photopeak.records import Record

_Share = Annotated[float, Field(ge=0, le=1)]
_Side = Annotated[int, Field(gt=0, le=512, multiple_of=SIZE_STEP)]
_Spacing = Annotated[float, Field(ge=0.5, le=8)]


class Recipe(Record):
    model_config = ConfigDict(extra="forbid")

    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    leak: _Share = 0.05
    """The activations' slope below zero: 0 is a plain ReLU."""
    spacing_mm: tuple[_Spacing, _Spacing, _Spacing] = (SPACING_MM,) * 3
    """In x, y and z."""
    close_up_mm: _Spacing | None = None
    """A finer spacing that the Detection CNN also learns, and at which it looks again at a mark."""
    close_up_share: Annotated[float, Field(gt=0, lt=1)] = 0.5

    steps: PositiveInt
    minutes: PositiveFloat | None = None
    """A limit on the steps' time. The schedule is hurried so as to end within it."""
    batch_size: PositiveInt
    patch_shapes: tuple[tuple[_Side, _Side, _Side], ...] = Field(min_length=1)
    """One is drawn for each step, so that the network cannot rely on where a patch ends."""
    mirrored: bool = False
    steps_per_scan: PositiveFloat = 4
    """Simulating or reading a scan costs more than a patch of it, so each serves several steps."""
    scans_kept: PositiveInt = 48

    cross_entropy_weight: PositiveFloat = 2
    dice_weight: NonNegativeFloat = 1
    favours_small_lesions: bool = False
    ignored_margin_mm: NonNegativeFloat = 0

    optimiser: Literal["muon", "nadam"] = "muon"
    learning_rate: PositiveFloat = 2.5e-3
    fine_tuning_rate: PositiveFloat = 1.2e-3
    schedule: Literal["linear", "plateau"] = "linear"
    steps_per_epoch: PositiveInt = 500
    """The validation loss is taken after each epoch."""
    plateau_epochs: PositiveInt = 5
    mining_cycles: PositiveInt = 1
    """Each cycle after the first starts its schedule afresh, and revisits the false positives."""
    mined_share: _Share = 0.1

    procedural_bodies: PositiveInt = 10
    procedural_share: _Share = 0.14
    self_training_from: tuple[_Share, ...] = ()
    """When, as shares of the run, the network labels the unlabelled CTs and learns from them."""

    @property
    def revisions(self) -> list[float]:
        """The shares of the run at which what the network has learned changes what it is shown."""
        cycles = (cycle / self.mining_cycles for cycle in range(1, self.mining_cycles))
        return sorted({*cycles, *self.self_training_from})

    @field_validator("close_up_mm")
    @classmethod
    def _only_if_finer(cls, close_up_mm: float | None, info: ValidationInfo) -> float | None:
        is_finer = close_up_mm and close_up_mm < min(info.data.get("spacing_mm", [0]))
        return close_up_mm if is_finer else None

    @property
    def finest_mm(self) -> tuple[float, ...]:
        return (self.close_up_mm,) * 3 if self.close_up_mm else self.spacing_mm

    def changed(self, **values: Any) -> "Recipe":
        try:
            return Recipe(**self.model_dump() | values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise RefusalError(
                f"The recipe cannot take that {fault['loc'][0]}: {fault['msg'].lower()}.",
                "docs/training.md lists what {field} can change.",
                "invalid",
                "set",
            ) from None


class Stage(Record):
    """One run of a sequence. Each after the first fine-tunes the weights of the one before."""

    recipe: Recipe
    seed: int = 0
    """Added to the command's."""


_ORGANS = Recipe(
    widths=(8, 32, 64, 96),
    steps=6000,
    batch_size=2,
    patch_shapes=((56, 56, 56), (32, 64, 88), (72, 48, 48), (48, 48, 72)),
    self_training_from=(0.4, 0.65),
)
_LESIONS = Recipe(
    widths=(16, 32, 48, 64),
    close_up_mm=3,
    steps=5000,
    batch_size=4,
    patch_shapes=((40, 40, 40), (32, 40, 56), (48, 40, 40), (32, 48, 48)),
    mirrored=True,
    cross_entropy_weight=15,
    favours_small_lesions=True,
    fine_tuning_rate=1e-4,  # Faster, small batches unlearn what a GPU's large ones taught.
)
_ANATOMY = Recipe(
    widths=(16, 32, 64, 96),
    steps=5000,
    batch_size=2,
    patch_shapes=((64, 56, 56), (40, 64, 80), (80, 56, 48), (56, 56, 72)),
    steps_per_scan=20,
    scans_kept=100,
    learning_rate=2e-3,
    self_training_from=(0.35, 0.55, 0.75),
)
_PAPER = {
    "leak": 0,
    "close_up_mm": None,
    "steps": 10 * 50 * 500,
    "batch_size": 75,
    "patch_shapes": ((72, 136, 136),),
    "mirrored": False,
    "scans_kept": 16,
    "cross_entropy_weight": 1,
    "dice_weight": 0,
    "favours_small_lesions": False,
    "optimiser": "nadam",
    "learning_rate": 1e-4,
    "fine_tuning_rate": 1e-4,
    "schedule": "plateau",
    "mining_cycles": 10,
}
RECIPES = {
    "anatomy": {"cpu": _ANATOMY, "gpu": _ANATOMY.changed(batch_size=4)},
    "organs": {
        "cpu": _ORGANS,
        "gpu": _ORGANS.changed(
            steps=16000,
            batch_size=6,
            patch_shapes=((72, 64, 80), (40, 72, 96), (88, 56, 64), (64, 64, 88)),
            steps_per_scan=4,
            scans_kept=400,
            self_training_from=(0.2, 0.55),
        ),
        "paper": _ORGANS.changed(**_PAPER | {"patch_shapes": ((56, 48, 48),)}),
    },
    "lesions": {
        "cpu": _LESIONS,
        "gpu": _LESIONS.changed(
            steps=20000,
            batch_size=12,
            patch_shapes=((56, 48, 64), (48, 56, 56), (64, 48, 48), (48, 48, 72)),
            steps_per_scan=3,
            scans_kept=800,
            fine_tuning_rate=1.8e-3,
        ),
        "paper": _LESIONS.changed(**_PAPER, spacing_mm=(1.37, 1.37, 3), ignored_margin_mm=10),
    },
}
_FIRST_LESIONS = _LESIONS.changed(
    close_up_mm=None,
    mirrored=False,
    cross_entropy_weight=2,
    favours_small_lesions=False,
    procedural_share=0.17,
)
_CLOSE_UPS = _LESIONS.changed(
    steps=3625,
    batch_size=8,
    patch_shapes=((32, 32, 32), (32, 40, 48), (48, 40, 32)),
    steps_per_scan=1.5,
    scans_kept=250,
    close_up_share=0.55,
)
BUNDLED_STAGES = {
    "anatomy": (Stage(recipe=_ANATOMY.changed(self_training_from=(0.4242, 0.55, 0.75))),),
    "organs": (
        Stage(recipe=_ORGANS.changed(procedural_share=0.17)),
        Stage(recipe=RECIPES["organs"]["gpu"].changed(steps=12620)),
    ),
    "lesions": (
        Stage(recipe=_FIRST_LESIONS),
        Stage(recipe=_FIRST_LESIONS.changed(steps=2400, fine_tuning_rate=1.2e-3), seed=1),
        Stage(recipe=RECIPES["lesions"]["gpu"].changed(steps=16061, close_up_mm=None)),
        Stage(recipe=_CLOSE_UPS, seed=1),
    ),
}
"""The runs that made the bundled weights, from random ones."""


def chosen_stages(task: str, name: str, settings: Sequence[str] = ()) -> list[Stage]:
    """A recipe's runs. Each setting, such as `batch_size=8`, changes them all."""
    named: dict[str, Sequence[Stage]] = {
        **{key: [Stage(recipe=recipe)] for key, recipe in RECIPES[task].items()},
        "bundled": BUNDLED_STAGES[task],
    }
    if name not in named:
        raise RefusalError(
            f"{name!r} is not a recipe.", f"Use {', '.join(named)}.", "invalid", "recipe"
        )
    values = {}
    for field, _, text in (setting.partition("=") for setting in settings):
        try:
            values[field.strip()] = json.loads(text)
        except ValueError:
            values[field.strip()] = text
    return [
        Stage(recipe=_checked(stage.recipe.changed(**values), task), seed=stage.seed)
        for stage in named[name]
    ]


def _checked(recipe: Recipe, task: str) -> Recipe:
    if task != "lesions" and (recipe.spacing_mm != _ORGANS.spacing_mm or recipe.close_up_mm):
        raise RefusalError(
            f"The {task} network works at {SPACING_MM:g} mm.",
            "Leave spacing_mm and close_up_mm out of {field}.",
            "not_applicable",
            "set",
        )
    if task == "lesions" and recipe.self_training_from:
        raise RefusalError(
            "The Detection CNN labels no CTs.",
            "Leave self_training_from out of {field}.",
            "not_applicable",
            "set",
        )
    return recipe

"""A trained model's ONNX file as a U-Net to train on from."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper

from photopeak.errors import RefusalError
from photopeak.models.cards import ModelCard
from photopeak.models.store import BUNDLED, load_model
from photopeak.training.lung.network import UNet
from photopeak.training.lung.recipes import Recipe

_FIXED_BY_THE_WEIGHTS = ("widths", "leak", "spacing_mm")


class Pretrained:
    def __init__(self, task: str, start_from: str) -> None:
        """`start_from` is "bundled", or a folder of models."""
        folder = BUNDLED if start_from == "bundled" else Path(start_from)
        self._path = folder / f"{task}.onnx"
        if not self._path.is_file():
            raise RefusalError(
                f"There is no {self._path} to start from.",
                "Give --start-from the --out folder of a finished run, or the word bundled.",
            )
        self.card: ModelCard = load_model(task, folder).card

    def fine_tuning(self, recipe: Recipe) -> Recipe:
        fields = Recipe.model_fields
        own = {n: self.card.recipe.get(n, fields[n].default) for n in _FIXED_BY_THE_WEIGHTS}
        return recipe.changed(**own, learning_rate=recipe.fine_tuning_rate)

    def fill(self, network: UNet) -> None:
        stored = {
            tensor.name.removeprefix("0."): torch.tensor(numpy_helper.to_array(tensor))
            for tensor in onnx.load(self._path).graph.initializer
        }
        try:
            network.load_state_dict({name: stored[name] for name in network.state_dict()})
        except (KeyError, RuntimeError):
            raise RefusalError(
                f"{self._path} is not a network that `photopeak train` wrote.",
                "Start from another model.",
            ) from None

"""How far a run has come, and its learning rate there."""

import math

import torch

from photopeak.training.lung.recipes import Recipe

_WARM_UP_STEPS = 40
_PLATEAU_CUT = 0.5


class Schedule:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        # Tensors, so that a checkpoint holds them.
        self.seconds, self.revisions, self._cuts, self._waited, self._best = (
            torch.tensor(start, dtype=torch.float64) for start in (0, 0, 0, 0, math.inf)
        )
        self.state = {
            f"schedule.{name.lstrip('_')}": value
            for name, value in vars(self).items()
            if isinstance(value, torch.Tensor)
        }

    def share_done(self, step: int) -> float:
        minutes = self._recipe.minutes or math.inf
        return max(step / self._recipe.steps, float(self.seconds) / 60 / minutes)

    def rate(self, step: int) -> float:
        """Linear: a short warm-up, a level stretch, and a straight fall over the last 60%."""
        if self._recipe.schedule == "plateau":
            return float(self._recipe.learning_rate * _PLATEAU_CUT ** float(self._cuts))
        remaining = (1 - self.share_done(step)) / 0.6
        return self._recipe.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, remaining)

    def end_epoch(self, validation_loss: float) -> None:
        self._waited += 1
        if validation_loss < self._best:
            self._best.fill_(validation_loss)
            self._waited.zero_()
        elif self._waited >= self._recipe.plateau_epochs:
            self._cuts += 1
            self._waited.zero_()

    def begin_revision(self, step: int) -> bool:
        """Whether one is due. If so, the plateau's rate starts afresh."""
        due = sum(share <= self.share_done(step) for share in self._recipe.revisions)
        if due == self.revisions:
            return False
        self.revisions.fill_(due)
        self._best.fill_(math.inf)
        self._cuts.zero_()
        self._waited.zero_()
        return True

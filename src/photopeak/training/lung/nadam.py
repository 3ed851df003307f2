"""The paper's optimiser, Adam with Nesterov momentum, in the shape of `Optimiser`."""

import torch
from torch import nn


class NesterovAdam:
    def __init__(self, network: nn.Module) -> None:
        self.parameters = dict(network.named_parameters())
        self._nadam = torch.optim.NAdam(self.parameters.values())
        # PyTorch would make its state at the first step, too late for a checkpoint to fill it.
        self.state: dict[str, torch.Tensor] = {}
        for name, parameter in self.parameters.items():
            self._nadam.state[parameter] = own = {
                "step": torch.tensor(0.0),
                "mu_product": torch.tensor(1.0),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            self.state |= {f"{kind}.{name}": tensor for kind, tensor in own.items()}

    def step(self, rate: float, _number: int) -> None:
        """Apply and clear the gradients."""
        self._nadam.param_groups[0]["lr"] = rate
        self._nadam.step()
        self._nadam.zero_grad()

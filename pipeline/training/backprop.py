"""ReLU networks and Adam without autograd, whose bookkeeping rivals the arithmetic at this size.

Batches are stored as (units, rows), so that picking units copies whole rows of memory.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_relu_backward = torch.ops.aten.threshold_backward.grad_input


def flatten(module: nn.Module) -> tuple[Tensor, Tensor]:
    """Make `module`'s parameters views of one vector and their gradients views of another."""
    values = nn.utils.parameters_to_vector(module.parameters()).detach()
    gradients = torch.zeros_like(values)
    sizes = [parameter.numel() for parameter in module.parameters()]
    for parameter, value, gradient in zip(
        module.parameters(), values.split(sizes), gradients.split(sizes), strict=True
    ):
        parameter.data = value.view_as(parameter)
        parameter.grad = gradient.view_as(parameter)
    return values, gradients


class FlatAdam:
    """torch's Adam with its default betas, as one fused call over a whole module."""

    def __init__(self, module: nn.Module) -> None:
        self.values, self.gradients = flatten(module)
        self.state = {
            "mean": torch.zeros_like(self.values),
            "square": torch.zeros_like(self.values),
            "step": self.values.new_zeros(()),
        }

    def step(self, learning_rate: float) -> None:
        state = self.state
        torch._fused_adam_(
            [self.values],
            [self.gradients],
            [state["mean"]],
            [state["square"]],
            [],
            [state["step"].add_(1)],
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class _Layer(NamedTuple):
    weight: Tensor
    bias: Tensor
    weight_gradient: Tensor
    bias_gradient: Tensor


class Backprop:
    """The linear layers of a flattened `nn.Sequential`, with a ReLU between each two.

    `bfloat16` narrows only the layers between hidden layers, as copies of the float32 weights: in
    8 bits a saturated tanh has no gradient, and observations and Q-values lose their differences.
    """

    def __init__(self, network: nn.Module, bfloat16: bool = False) -> None:
        linears = [layer for layer in network.children() if isinstance(layer, nn.Linear)]
        self.layers, self._copies = [], []
        for index, layer in enumerate(linears):
            assert layer.weight.grad is not None
            assert layer.bias.grad is not None
            weight, bias = masters = layer.weight.data, layer.bias.data[:, None]
            if bfloat16 and 0 < index < len(linears) - 1:
                weight, bias = weight.bfloat16(), bias.bfloat16()
                self._copies += list(zip((weight, bias), masters, strict=True))
            self.layers.append(_Layer(weight, bias, layer.weight.grad, layer.bias.grad))

    def refresh(self) -> None:
        """Call before a pass, if the weights have changed since the last."""
        for narrow, master in self._copies:
            narrow.copy_(master)

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Every layer's input, then the network's output."""
        trace = [inputs]
        for layer in self.layers:
            if len(trace) > 1:
                trace[-1] = trace[-1].to(layer.weight.dtype).relu_()
            trace.append(torch.mm(layer.weight, trace[-1]).add_(layer.bias))
        return trace

    def backward(self, trace: list[Tensor], gradient: Tensor, learn: bool = True) -> Tensor:
        """Fill the parameters' gradients; or, without `learn`, return the inputs' gradient."""
        last = len(self.layers) - 1
        units = None
        for index in range(last, -1, -1):
            layer, inputs = self.layers[index], trace[index]
            gradient = gradient.to(layer.weight.dtype)
            if learn:
                _write(layer.weight_gradient, units, torch.mm(gradient, inputs.T))
                _write(layer.bias_gradient, units, gradient.sum(1))
                if index == 0:
                    break
            back = _select(layer.weight, units).T
            # Training silences much of the last hidden layer, and a silent unit has no gradient.
            # Narrow products are cheaper than finding those units.
            units = inputs.amax(1).nonzero()[:, 0] if index == last and not self._copies else None
            gradient = torch.mm(_select(back, units), gradient)
            if index > 0:
                _relu_backward(gradient, _select(inputs, units), 0, grad_input=gradient)
        return gradient


def _select(matrix: Tensor, units: Tensor | None) -> Tensor:
    return matrix if units is None else matrix.index_select(0, units)


def _write(destination: Tensor, units: Tensor | None, values: Tensor) -> None:
    if units is None:
        destination.copy_(values)
    else:
        destination.zero_().index_add_(0, units, values)

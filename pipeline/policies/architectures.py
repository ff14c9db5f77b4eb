"""From the weights of an SB3 or sb3-contrib policy to an agent that acts as it does."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shiftlab.features.networks import ACTIVATIONS, Agent, Network
from shiftlab.offline.spaces import ActionSpace, Box
from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.observations import RECURRENT, Layout
from shiftlab.pipeline.policies.sampling import Categorical, Gaussian
from shiftlab.pipeline.policies.spaces import parts

EXTRACTORS = [f"stable_baselines3.common.torch_layers.{kind}Extractor" for kind in ("Flatten", "Combined")]
LOG_SD_RANGE, SDE_EPSILON = (-20, 2), 1e-6


def class_name(text: Any) -> str:
    return re.sub(r"<class '(.*)'>", r"\1", str(text))


def check_kind(module: str) -> None:
    """Refuse the policies whose actions depend on more than the observation."""
    if module.startswith("sb3_contrib.common.recurrent"):
        raise InputError(RECURRENT)
    if module.startswith("sb3_contrib.common.maskable"):
        raise InputError(
            "MaskablePPO is not supported, as its masks come from the task; give a function that applies them"
        )


def build_agent(
    module: str,
    options: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    layout: Layout,
    actions: ActionSpace,
    stochastic: bool,
) -> Agent:
    """`module` holds the policy's class, and `options` are its `policy_kwargs`."""
    if module not in FAMILIES:
        raise InputError(
            f"policies from {module} are not supported; those of DQN, TD3, DDPG, SAC, PPO, A2C, "
            "TQC, QR-DQN, TRPO, ARS and CrossQ are"
        )
    extractor = class_name(options.get("features_extractor_class", EXTRACTORS[0]))
    if extractor not in EXTRACTORS or any("features_extractor" in name for name in weights):
        named = "" if extractor in EXTRACTORS else f" ({extractor})"
        raise InputError(
            f"custom features extractors{named} are not supported in a zip; "
            "load it in a file.py:function, or give the live model"
        )
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError("its weights hold NaN or infinite values")
    saved = _Saved(options, {name: tensor.cpu() for name, tensor in weights.items()}, actions, stochastic)
    agent = replace(FAMILIES[module](saved), encoding=layout.encoding)
    outputs = sum(parts(actions))
    _check_stack(agent.actor, layout.inputs, outputs)
    for critic in agent.critics:
        _check_stack(critic, layout.inputs + outputs, 1)
    return agent


def _check_stack(network: Network, first: int, last: int) -> None:
    shapes = [(first, None), *(tuple(weight.shape) for weight, _ in network.layers), (None, last)]
    if any(len(shape) != 2 for shape in shapes) or any(out[0] != into[1] for out, into in pairwise(shapes)):
        raise InputError("custom networks are not supported; its layers are not a plain stack")


@dataclass(frozen=True)
class _Saved:
    options: Mapping[str, Any]
    weights: Mapping[str, Tensor]
    actions: ActionSpace
    stochastic: bool

    def number(self, name: str, default: float) -> float:
        """A NumPy scalar is saved as text, such as `False`, `np.False_` or `np.float32(0.5)`."""
        text = re.sub(r"^np\.(\w+\()?|[_)]$", "", str(self.options.get(name, default)))
        return float({"True": "1", "False": "0", "None": "0"}.get(text, text))

    def network(self, *prefixes: str, activation: str = "ReLU") -> Network:
        given = class_name(self.options.get("activation_fn", f"torch.nn.{activation}"))
        name = given.rpartition(".")[2]
        if not given.startswith("torch.nn.") or name not in ACTIVATIONS:
            raise InputError(f"the activation {given} is not supported; these are: {', '.join(ACTIVATIONS)}")
        return Network.from_weights(self.weights, *prefixes, activation=name)


def _with_last(network: Network, change: Callable[[Tensor], Tensor]) -> Network:
    """With a linear `change` made to its outputs, which lie along the first axis."""
    weight, bias = network.layers[-1]
    return replace(network, layers=(*network.layers[:-1], (change(weight), change(bias))))


def _mean_of_quantiles(network: Network, outputs: int) -> Network:
    return _with_last(network, lambda rows: rows.unflatten(0, (-1, outputs)).mean(dim=0))


def _dqn(saved: _Saved) -> Agent:
    return Agent(saved.network("q_net.q_net"), saved.actions, values_actions=True)


def _qr_dqn(saved: _Saved) -> Agent:
    values = _mean_of_quantiles(saved.network("quantile_net.quantile_net"), saved.actions.size)
    return Agent(values, saved.actions, values_actions=True)


def _ars(saved: _Saved) -> Agent:
    actor = saved.network("action_net")
    linear_policy = len(actor.layers) == 1 and "net_arch" not in saved.options
    return Agent(actor, saved.actions, squashed=bool(saved.number("squash_output", not linear_policy)))


def _td3(saved: _Saved) -> Agent:
    critics = (saved.network(f"critic.qf{index}") for index in range(2))
    kept = tuple(_mean_of_quantiles(critic, 1) for critic in critics if critic.layers)
    return Agent(saved.network("actor.latent_pi", "actor.mu"), saved.actions, kept)


def _sac(saved: _Saved) -> Agent:
    agent, explores = _td3(saved), "actor.log_std" in saved.weights
    if explores and (limit := saved.number("clip_mean", 2.0)) > 0:
        agent = replace(agent, output_limit=limit)
    if not saved.stochastic:
        return agent
    if explores:
        return Gaussian(**vars(agent), spread=_state_dependent(saved, "actor.log_std"))
    log_sd = saved.network("actor.log_std")
    return Gaussian(**vars(agent), spread=lambda hidden: np.exp(log_sd(hidden).clip(*LOG_SD_RANGE)))


def _crossq(saved: _Saved) -> Agent:
    """SAC with batch renormalisation. Once trained that is affine, and folds into the next layers."""
    weights, epsilon = dict(saved.weights), saved.number("batch_norm_eps", 1e-3)
    for name in [key.removesuffix(".ra_mean") for key in weights if key.endswith(".ra_mean")]:
        mean, variance, scale, bias = (
            weights.pop(f"{name}.{part}").double() for part in ("ra_mean", "ra_var", "scale", "bias")
        )
        scale = scale / (variance + epsilon).sqrt()
        shift = bias - scale * mean
        stack, _, index = name.rpartition(".")
        following = [f"{stack}.{int(index) + 1}"]
        if f"{following[0]}.weight" not in weights:
            following = ["actor.mu", "actor.mu.0", "actor.log_std"]
            weights |= {"latent.scale": scale, "latent.shift": shift}
        for layer in following:
            if (weight := weights.get(f"{layer}.weight")) is not None:
                weights[f"{layer}.bias"] = weights[f"{layer}.bias"] + weight.double() @ shift
                weights[f"{layer}.weight"] = weight * scale
    return _sac(replace(saved, weights=weights))


def _actor_critic(saved: _Saved) -> Agent:
    actions, squashed = saved.actions, bool(saved.number("squash_output", False))
    stacks = "mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"
    actor = saved.network(*stacks, activation="Tanh")
    if not isinstance(actions, Box):
        if parts(actions) == (2,) * len(actor.layers[-1][1]):
            # A MultiBinary action has one logit a part: the score of 1, beside 0 for 0.
            actor = _with_last(actor, lambda rows: torch.stack([0 * rows, rows], dim=1).flatten(0, 1))
        return (Categorical if saved.stochastic else Agent)(actor, actions, squashed=squashed)

    explores, stretch = saved.weights["log_std"].ndim == 2, torch.ones(actions.size)
    if squashed and not explores:
        # SB3 1.0 then stretched [−1, 1] to the bounds, with no tanh.
        low, high = torch.tensor([actions.low, actions.high])
        squashed, stretch, (weight, bias) = False, (high - low) / 2, actor.layers[-1]
        last = weight * stretch[:, None], bias * stretch + (low + high) / 2
        actor = replace(actor, layers=(*actor.layers[:-1], last))
    if not saved.stochastic:
        return Agent(actor, actions, squashed=squashed)
    if explores:
        return Gaussian(actor, actions, squashed=squashed, spread=_state_dependent(saved, "log_std"))
    sd = (saved.weights["log_std"].exp() * stretch).clamp(min=1e-30).numpy()
    return Gaussian(actor, actions, squashed=squashed, spread=lambda _: sd)


def _state_dependent(saved: _Saved, name: str) -> Callable[[Array], Array]:
    """The sd of gSDE's noise, were its matrix drawn afresh at each step."""
    log_sd = saved.weights[name].double()
    sd = log_sd.exp()
    if saved.number("use_expln", False):
        sd = torch.where(log_sd > 0, (log_sd + SDE_EPSILON).log1p() + 1, sd)
    variances = sd.square().float().numpy()
    scale, shift = (
        np.asarray(saved.weights.get(f"latent.{part}", plain), np.float32)
        for part, plain in (("scale", 1), ("shift", 0))
    )
    return lambda hidden: np.sqrt(np.square(hidden * scale + shift) @ variances + SDE_EPSILON)


FAMILIES: dict[str, Callable[[_Saved], Agent]] = {
    "stable_baselines3.dqn.policies": _dqn,
    "stable_baselines3.td3.policies": _td3,
    "stable_baselines3.sac.policies": _sac,
    "stable_baselines3.common.policies": _actor_critic,
    "sb3_contrib.qrdqn.policies": _qr_dqn,
    "sb3_contrib.tqc.policies": _sac,
    "sb3_contrib.crossq.policies": _crossq,
    "sb3_contrib.ars.policies": _ars,
}
"""By the module of the policy's class. DDPG's is TD3's, and PPO, A2C and TRPO share `common`."""

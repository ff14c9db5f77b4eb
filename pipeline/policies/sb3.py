"""The zips of Stable-Baselines3 and sb3-contrib, read as data only."""

import base64
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from shiftlab.features.networks import Agent
from shiftlab.offline.transitions import Transitions
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.architectures import build_agent, check_kind, class_name
from shiftlab.pipeline.policies.normalization import beside, check_signs, read_normalizer
from shiftlab.pipeline.policies.observations import Layout
from shiftlab.pipeline.policies.pickles import MAX_POLICY_BYTES, Inert, check_bytes, unpickle_inert
from shiftlab.pipeline.policies.spaces import alike, read_actions
from shiftlab.pipeline.readers.archives import open_zip, reading

if TYPE_CHECKING:
    from shiftlab.pipeline.simulators.task import Task


def read_policy(
    path: Path, normalization: Path | Literal["none"] | None = None, stochastic: bool = False
) -> Agent:
    with _opened(path) as (data, weights):
        check_kind(module := data["policy_class"].get("__module__", "a class of your own"))
        layout, actions = Layout.of(_space(data["observation_space"])), _space(data["action_space"])
        options = data["policy_kwargs"]
        agent = build_agent(module, options, _tensors(weights), layout, read_actions(actions), stochastic)
    if isinstance(normalization, Path):
        return replace(agent, normalizer=read_normalizer(normalization, layout.size))
    return agent


def check_policy_fits(agent: Agent, task: Task) -> None:
    facts = task.facts
    if agent.observation_size != facts.observation_size:
        raise InputError(
            f"the policy observes {agent.observation_size} numbers, and {task.id} "
            f"gives {facts.observation_size}"
        )
    if not alike(agent.actions, facts.actions):
        raise InputError(
            f"the policy's actions are {agent.actions}, and those of {task.id} are {facts.actions}"
        )


def check_unnormalized(path: Path, data: Transitions, option: str) -> None:
    """Refuse a policy that shows a sign of VecNormalize. `data` is raw play on its task."""
    with _opened(path) as (saved, _):
        seen, raw = (_unpickled(saved.get(name)) for name in ("_last_obs", "_last_original_obs"))
        check_signs(seen, raw, "buffer_size" in saved, beside(path), data, option)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], bytes]]:
    with reading(path, "a Stable-Baselines3 zip"), open_zip(path, MAX_POLICY_BYTES) as archive:
        # One that was unzipped and zipped again has its members in a folder.
        names = archive.namelist()
        folders = [name.removesuffix("policy.pth") for name in names if Path(name).name == "policy.pth"]
        if len(folders) != 1 or f"{folders[0]}data" not in names:
            raise InputError("not a Stable-Baselines3 zip: it lacks `data` or `policy.pth`")
        yield json.loads(archive.read(f"{folders[0]}data")), archive.read(f"{folders[0]}policy.pth")


def _unpickled(entry: Any) -> Any:
    pickled = entry.get(":serialized:") if isinstance(entry, dict) else None
    return unpickle_inert(base64.b64decode(pickled)) if pickled else None


def _space(entry: Mapping[str, Any]) -> Any:
    """Exact from the pickle. Where that was blanked, from the printed fields, which are rounded."""
    kind = class_name(entry[":type:"]).rpartition(".")[2]
    if type(space := _unpickled(entry)).__name__ == kind:
        return space
    space = type(kind, (Inert,), {})()
    for name, value in entry.items():
        if name in ("low", "high", "n", "nvec", "start"):
            value = np.array(str(value).replace("[", " ").replace("]", " ").split(), float)
        vars(space)[name] = value
    return space


def _tensors(member: bytes) -> dict[str, torch.Tensor]:
    if member.startswith(b"PK"):
        open_zip(io.BytesIO(member), MAX_POLICY_BYTES).close()
    weights: dict[str, torch.Tensor] = torch.load(io.BytesIO(member), weights_only=True, map_location="cpu")
    check_bytes(4 * sum(tensor.numel() for tensor in weights.values()))
    return weights

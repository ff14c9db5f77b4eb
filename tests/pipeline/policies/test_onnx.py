"""ONNX files that torch exported, against the modules that they came from."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from models import LOPSIDED, ZIP, Spaces, build, policy_of, saved, subjects
from torch import nn

from shiftlab.pipeline.errors import InputError

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")

SEEN = np.float32(np.random.default_rng(0).normal(size=(201, 3)))


class Wrapped(nn.Module):
    def __init__(self, function, *members):
        super().__init__()
        self.function, self.members = function, nn.ModuleList(members)

    def forward(self, *inputs):
        return self.function(*inputs)


def export(module, *inputs, **options):
    torch.onnx.export(module, inputs, "policy.onnx", dynamo=False, **options)
    return "policy.onnx"


@pytest.mark.parametrize("shape", [(3,), (1, 3), (8, 3), "free"], ids=str)
def test_any_batch(shape):
    torch.manual_seed(0)
    module = nn.Linear(3, 4)
    free = {"input_names": ["obs"], "dynamic_axes": {"obs": [0]}} if shape == "free" else {}
    path = export(module, torch.zeros((2, 3) if free else shape), **free)
    outputs = module(torch.tensor(SEEN)).detach().numpy()
    assert np.array_equal(policy_of(path, SEEN, [0, 1])(SEEN), outputs.argmax(axis=1))
    np.testing.assert_allclose(policy_of(path, SEEN, outputs)(SEEN), outputs, atol=1e-6)


@pytest.mark.parametrize("env", [Spaces(spaces.Discrete(9)), Spaces(actions=LOPSIDED)], ids=["lake", "box"])
def test_an_sb3_policy_acts_as_its_zip(env):
    model = saved(build("PPO", env, net_arch=[]))
    seen = SEEN if env.observation_space.shape else np.float32(np.arange(90) % 9)[:, None]
    example = torch.zeros(1, 3) if seen is SEEN else torch.zeros(1, dtype=torch.long)
    path = export(Wrapped(lambda seen: model.policy(seen, deterministic=True), model.policy), example)
    ours, theirs = subjects([path, ZIP], seen, [env.action_space.sample()])
    np.testing.assert_allclose(ours.policy(seen), theirs.policy(seen), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "freed"),
    [(torch.tanh, True), (lambda seen: seen - seen.mean(), False), (lambda seen: seen.reshape(1, 3), False)],
)
def test_a_fixed_batch_is_freed_only_if_the_answers_stay(function, freed):
    policy = policy_of(export(Wrapped(function), torch.zeros(1, 3)), SEEN, SEEN)
    np.testing.assert_allclose(
        policy(SEEN), [function(row[None])[0] for row in torch.tensor(SEEN)], atol=1e-6
    )
    assert (policy.function.function.batch is None) == freed


def test_several_inputs_are_a_dict_by_sorted_name():
    module = Wrapped(lambda wind, goal: wind[:, :1] - 10 * goal)
    path = export(module, torch.zeros(1, 2), torch.zeros(1, 1), input_names=["wind", "goal"])
    np.testing.assert_allclose(policy_of(path, SEEN, [0.5])(SEEN)[:, 0], SEEN @ [-10, 1, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("module", "shapes", "names", "words"),
    [
        (Wrapped(torch.add), [(1, 3), (1, 3)], ["obs", "h_0"], "recurrent"),
        (nn.Conv2d(1, 1, 1), [(1, 1, 8, 8)], None, "images"),
        (nn.Linear(5, 2), [(1, 5)], None, "3 numbers in an observation, and the policy takes 5"),
        (Wrapped(lambda seen: (-seen, seen.exp())), [(1, 3)], None, "name one `action`"),
    ],
)
def test_refusals(module, shapes, names, words):
    path = export(module, *map(torch.zeros, shapes), input_names=names)
    with pytest.raises(InputError, match=words):
        policy_of(path, SEEN, [0, 1])


def test_a_damaged_file_and_a_missing_runtime(monkeypatch):
    Path("policy.onnx").write_text("no graph")
    with pytest.raises(InputError, match=r"policy\.onnx: cut off, damaged or not an ONNX file"):
        policy_of("policy.onnx", SEEN, [0, 1])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"shiftlab\[onnx\]"):
        policy_of("policy.onnx", SEEN, [0, 1])

"""ONNX files, run by onnxruntime."""

import math
import re
from contextlib import suppress
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError
from shiftlab.pipeline.policies.candidates import Candidate
from shiftlab.pipeline.policies.observations import IMAGES, RECURRENT
from shiftlab.pipeline.policies.pickles import check_bytes
from shiftlab.pipeline.readers.archives import reading

MEMORY = r"(?i)lstm|gru|rnn|recurrent|hidden|memory|state_in|^[hc](x|_?\d|_in)?$"
UNNAMED = r"::|^(input|arg)s?[._]?\d"
COMPARED_ROWS = 1000


def read_onnx(path: Path) -> Candidate:
    with reading(path, "an ONNX file"):
        check_bytes(path.stat().st_size)
        graph = _Graph(path)
    return Candidate(graph, graph.edges[-1] if graph.edges else None, network=True)


class _Graph:
    """`edges` say where each input ends in an observation. A lone input of free width has none."""

    def __init__(self, path: Path) -> None:
        self.path, self.session = path, _session(path)
        inputs, self.output = self.session.get_inputs(), _output(self.session.get_outputs())
        if len(inputs) > 1 and any(re.search(MEMORY, each.name) for each in inputs):
            raise InputError(RECURRENT)
        if not any(re.search(UNNAMED, each.name) for each in inputs):
            inputs = sorted(inputs, key=lambda each: each.name)
        if any(len(each.shape) > 3 for each in inputs):
            raise InputError(IMAGES)
        first = inputs[0].shape[0] if inputs[0].shape else 1
        # A fixed, lone axis is a vector with no batch around it.
        self.batched = len(inputs[0].shape) > 1 or not isinstance(first, int)
        self.batch = (first if isinstance(first, int) else None) if self.batched else 1
        self.may_free = self.batched and self.batch is not None
        shapes = [each.shape[self.batched :] for each in inputs]
        known = all(isinstance(side, int) for shape in shapes for side in shape)
        if not known and (len(inputs) > 1 or len(shapes[0]) > 1):
            raise InputError("only the first axis of an input may be of free length")
        self.edges = list(accumulate(map(math.prod, shapes))) if known else []
        self.inputs = [
            (
                each.name,
                shape if known else [-1],
                np.dtype(re.sub(r"^float$", "float32", each.type[len("tensor(") : -1])),
            )
            for each, shape in zip(inputs, shapes, strict=True)
        ]

    def __call__(self, observations: Array) -> Array:
        if self.may_free:
            self.may_free = False
            self._free_batch(observations[:: -(-len(observations) // COMPARED_ROWS)])
        return self._run(self.session, self.batch or len(observations), observations)

    def _free_batch(self, observations: Array) -> None:
        """Exporters fix the batch by default, though most graphs give the same answers on any, far sooner."""
        expected = self(observations)
        with suppress(Exception):
            model = _library("onnx").load(self.path)
            for each in model.graph.input:
                if each.name in (name for name, *_ in self.inputs):
                    each.type.tensor_type.shape.dim[0].dim_param = "rows"
            for each in model.graph.output:
                each.type.tensor_type.ClearField("shape")
            model.graph.ClearField("value_info")
            session = _session(model.SerializeToString())
            found = self._run(session, len(observations), observations)
            if found.shape == expected.shape and np.allclose(found, expected, rtol=1e-4, atol=1e-5):
                self.session, self.batch = session, None

    def _run(self, session: Any, batch: int, observations: Array) -> Array:
        count = len(observations)
        # The last batch is filled up with rows from the start.
        filled = observations[np.arange(count + -count % batch) % count]
        turns, feeds = len(filled) // batch, {}
        for (name, shape, kind), numbers in zip(
            self.inputs, np.split(filled, self.edges[:-1], axis=1), strict=True
        ):
            typed = (numbers if kind.kind == "f" else np.rint(numbers)).astype(kind)
            feeds[name] = typed.reshape(turns, *[batch] * self.batched, *shape)
        answers = [
            session.run([self.output], {name: feed[turn, ...] for name, feed in feeds.items()})[0]
            for turn in range(turns)
        ]
        return np.array(answers).reshape(len(filled), -1)[:count]


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"ONNX needs {name}: pip install 'shiftlab[onnx]'") from None


def _session(model: Path | bytes) -> Any:
    onnxruntime = _library("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # A graph's own random nodes take this seed as it is loaded.
    onnxruntime.set_seed(0)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _output(outputs: list[Any]) -> str:
    names: list[str] = [each.name for each in outputs]
    named = [name for name in names if re.fullmatch(r"(?i)actions?", name)]
    # SB3's actor-critic policies give actions, values and log-probabilities.
    as_sb3 = len(outputs) == 3 and outputs[1].shape[1:] == [1] and len(outputs[2].shape) == 1
    if not (named or as_sb3 or len(outputs) == 1 or "int" in outputs[0].type):
        raise InputError(f"any of its outputs could be the action ({', '.join(names)}); name one `action`")
    return (named or names)[0]

"""ONNX files, run by onnxruntime."""

import math
import re
from importlib import import_module
from itertools import accumulate
from pathlib import Path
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


def read_onnx(path: Path) -> Candidate:
    with reading(path, "an ONNX file"):
        check_bytes(path.stat().st_size)
        session = _session(path)
        inputs, output = session.get_inputs(), _output(session.get_outputs())
        if len(inputs) > 1 and any(re.search(MEMORY, each.name) for each in inputs):
            raise InputError(RECURRENT)
        if not any(re.search(UNNAMED, each.name) for each in inputs):
            inputs = sorted(inputs, key=lambda each: each.name)
        if any(len(each.shape) > 3 for each in inputs):
            raise InputError(IMAGES)
        first = inputs[0].shape[0] if inputs[0].shape else 1
        # A fixed, lone axis is a vector with no batch around it.
        batched = len(inputs[0].shape) > 1 or not isinstance(first, int)
        shapes = [each.shape[batched:] for each in inputs]
        known = all(isinstance(side, int) for shape in shapes for side in shape)
        if not known and (len(inputs) > 1 or len(shapes[0]) > 1):
            raise InputError("only the first axis of an input may be of free length")
        edges = list(accumulate(map(math.prod, shapes))) if known else []
        kinds = [np.dtype(re.sub(r"^float$", "float32", each.type[len("tensor(") : -1])) for each in inputs]

    def forward(observations: Array) -> Array:
        count = len(observations)
        batch = (first if isinstance(first, int) else count) if batched else 1
        # A fixed batch is filled up with rows from the start.
        filled = observations[np.arange(count + -count % batch) % count]
        feeds = {}
        for each, shape, kind, numbers in zip(
            inputs, shapes, kinds, np.split(filled, edges[:-1], axis=1), strict=True
        ):
            sides = [len(filled) // batch, *[batch] * batched, *(shape if known else [-1])]
            feeds[each.name] = (numbers if kind.kind == "f" else np.rint(numbers)).astype(kind).reshape(sides)
        answers = [
            session.run([output], {name: feed[turn, ...] for name, feed in feeds.items()})[0]
            for turn in range(len(filled) // batch)
        ]
        return np.array(answers).reshape(len(filled), -1)[:count]

    return Candidate(forward, edges[-1] if known else None, network=True)


def _session(path: Path) -> Any:
    try:
        onnxruntime = import_module("onnxruntime")
    except ImportError:
        raise InputError("ONNX needs onnxruntime: pip install 'shiftlab[onnx]'") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # A graph's own random nodes take this seed as it is loaded.
    onnxruntime.set_seed(0)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _output(outputs: list[Any]) -> str:
    names: list[str] = [each.name for each in outputs]
    named = [name for name in names if re.fullmatch(r"(?i)actions?", name)]
    # SB3's actor-critic policies give actions, values and log-probabilities.
    as_sb3 = len(outputs) == 3 and outputs[1].shape[1:] == [1] and len(outputs[2].shape) == 1
    if not (named or as_sb3 or len(outputs) == 1 or "int" in outputs[0].type):
        raise InputError(f"any of its outputs could be the action ({', '.join(names)}); name one `action`")
    return (named or names)[0]

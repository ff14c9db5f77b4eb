"""Pickles read as data: no class or function that one names is ever imported."""

import io
import pickle
from typing import Any

import numpy as np

from shiftlab.offline.transitions import Array
from shiftlab.pipeline.errors import InputError

MAX_POLICY_BYTES = 2**30


def check_bytes(size: int) -> None:
    if size > MAX_POLICY_BYTES:
        raise InputError(f"it is over the limit of {MAX_POLICY_BYTES / 2**30:g} GiB")


class Inert:
    """Stands in for what a pickle names, under the same name, and only records its inputs.

    An object's attributes are its own, and `np.asarray` gives a NumPy array or scalar back.
    """

    _arguments: tuple[Any, ...] = ()
    _state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"_state": state})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        match type(self).__name__:
            case "scalar":
                (kind, raw), shape, order = self._arguments, (), "C"
            case "_frombuffer":
                raw, kind, shape, order = self._arguments
            case "_reconstruct":
                _, shape, kind, by_columns, raw = self._state
                order = "F" if by_columns else "C"
            case name:
                raise TypeError(f"{name} is not an array")
        # `frombuffer` refuses to make objects.
        numbers = np.frombuffer(raw, str(kind._state[1] + kind._arguments[0]))
        return np.array(numbers.reshape(shape, order=order), dtype)  # type: ignore[call-overload]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A class of its own each time, as a pickle can set attributes on what it is given.
        return dict if name == "OrderedDict" else type(name, (Inert,), {})


def unpickle_inert(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()

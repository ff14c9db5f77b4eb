"""The random generators that a user's function may draw from, seeded for a call and then put back."""

import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator, RandomState


@contextmanager
def seeded(generators: list[Any], seed: int) -> Iterator[Generator]:
    """Yields one more, for a function that takes its own."""
    rng = np.random.default_rng(seed)
    with ExitStack() as stack:
        for generator in generators:
            stack.callback(_reseed(generator, int(rng.integers(2**32))))
        yield rng


def generators_of(function: Callable[..., Any]) -> list[Any]:
    """The global generators, and those that the function or its object holds or names."""
    held: list[Any] = [torch.default_generator]
    while isinstance(function, partial):
        held, function = [*held, *function.args, *function.keywords.values()], function.func
    held += getattr(getattr(function, "__self__", function), "__dict__", {}).values()
    if inspect.isfunction(function) or inspect.ismethod(function):
        names = inspect.getclosurevars(function)
        held += [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    kinds = Generator, RandomState, random.Random, torch.Generator
    found = [each for each in held if isinstance(each, kinds) and not isinstance(each, random.SystemRandom)]
    return [np.random, random, *found]


def _reseed(generator: Any, seed: int) -> Callable[[], Any]:
    """Returns what undoes it."""
    if isinstance(generator, Generator):
        bits = generator.bit_generator
        undo = partial(setattr, bits, "state", bits.state)
        bits.state = type(bits)(seed).state
    elif hasattr(generator, "getstate"):
        undo = partial(generator.setstate, generator.getstate())
        generator.seed(seed)
    else:
        undo = partial(generator.set_state, generator.get_state())
        getattr(generator, "manual_seed", generator.seed)(seed)
    return undo

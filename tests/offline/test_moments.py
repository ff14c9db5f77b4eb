import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftlab.features.device import torch_product
from shiftlab.offline import BlockFeatures, Moments, Transitions, accumulate
from shiftlab.offline.linear.moments import CHUNK_ROWS


def assert_same(actual, expected):
    for name, value in vars(expected).items():
        np.testing.assert_allclose(getattr(actual, name), value, rtol=1e-11, atol=1e-9, err_msg=name)


def by_definition(phi, reward, phi_next, terminated):
    phi, phi_next = phi.astype(float), phi_next.astype(float) * ~terminated[:, None]
    matrices = [np.einsum("ni,nj", *pair) for pair in [(phi, phi), (phi, phi_next), (phi_next, phi_next)]]
    rewarded = [reward @ each for each in (phi, phi_next, reward)]
    return Moments(len(phi), len(phi), phi.sum(axis=0), *matrices, *rewarded, reward.min(), reward.max())


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(0, 40), st.integers(1, 7))
def test_moments_of_a_union_are_the_sum(seed, first, second, dimension):
    rng = np.random.default_rng(seed)
    rows = first + second
    phi, phi_next = rng.normal(size=(2, rows, dimension)) * (rng.random((2, rows, dimension)) < 0.3)
    columns = phi, rng.normal(size=rows), phi_next, rng.random(rows) < 0.3
    parts = [
        Moments.from_arrays(*(column[part] for column in columns))
        for part in (slice(first), slice(first, None))
    ]
    assert_same(parts[0] + parts[1], Moments.from_arrays(*columns))
    assert_same(parts[0] + parts[1], by_definition(*columns))


def test_float32_features_are_summed_in_float64():
    phi = np.full((3, 1), 4097, np.float32)
    assert Moments.from_arrays(phi, np.ones(3), phi, np.zeros(3)).phi_phi == 3 * 4097**2


def test_inputs_are_left_alone_and_a_terminal_next_state_is_ignored():
    phi_next = np.array([[np.nan], [2.0]])
    assert Moments.from_arrays(np.ones((2, 1)), np.ones(2), phi_next, [1, 0]).phi_next == 2
    assert np.isnan(phi_next[0, 0])


@pytest.mark.parametrize("product", [{}, {"product": torch_product("cpu")}])
@pytest.mark.parametrize("blocks", [False, True])
def test_streaming_equals_the_whole_matrix(blocks, product):
    rng, rows = np.random.default_rng(0), 2 * CHUNK_ROWS + 17
    states = rng.normal(size=(rows + 1, 4)).astype(np.float32)
    ends = rng.random(rows) < 0.1
    following = np.where(ends[:, None], -states[1:], states[1:])
    actions, terminated = rng.integers(3, size=rows), ends & (rng.random(rows) < 0.5)
    data = Transitions(
        states[:-1], actions, rng.normal(size=rows), following, terminated, np.cumsum(ends) - ends
    )

    def policy(observations):
        return observations[:, :3].argmax(axis=1)

    def dense(observations, taken):
        return np.hstack([np.maximum(observations, 0) * (taken == action)[:, None] for action in range(3)])

    features = BlockFeatures(lambda observations: np.maximum(observations, 0), 3) if blocks else dense
    np.testing.assert_array_equal(features(states[:-1], actions), dense(states[:-1], actions))
    expected = by_definition(
        dense(states[:-1], actions), data.rewards, dense(following, policy(following)), terminated
    )
    assert_same(accumulate([data[:100], data[100:]], policy, features, **product), expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((np.ones((2, 3)), np.ones((2, 1)), np.ones((2, 3)), np.ones(2)), "must be"),
        ((np.ones((2, 3)), np.ones(2), np.ones((2, 4)), np.ones(2)), "must be"),
        ((np.ones((2, 3)), [1, np.nan], np.ones((2, 3)), np.ones(2)), "NaN"),
        ((np.zeros((2, 3)), [1, np.nan], np.ones((2, 3)), np.ones(2)), "NaN"),
        ((np.full((2, 3), np.inf), np.ones(2), np.ones((2, 3)), np.ones(2)), "infinite"),
    ],
)
def test_bad_arrays_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        Moments.from_arrays(*columns)

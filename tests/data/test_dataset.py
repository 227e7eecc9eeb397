import copy

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from lspi import Dataset, Mirror
from tests.helpers import assert_same_dataset

GOOD = {
    "observations": [0.0, 1.0, 2.0],
    "actions": [0, 1, 0],
    "rewards": [1, 2, 3],
    "next_observations": [1.0, 2.0, 3.0],
    "terminated": [0, 1, 0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": [0, np.nan, 0]}, "observations, row 1: nan"),
        ({"next_observations": [0, 0, np.inf]}, "next_observations, row 2: inf"),
        ({"rewards": [None, 0, 0]}, "rewards, row 0"),
        ({"rewards": [1, 2]}, "rewards has 2 rows, but observations has 3"),
        ({"rewards": 1.0}, "rewards must have one row"),
        ({"rewards": np.ones((3, 2))}, "rewards has shape"),
        ({"rewards": ["a", "b", "c"]}, "rewards must be real numbers"),
        ({"observations": [[1], [1, 2], [3]]}, "observations must be numbers"),
        ({"next_observations": np.ones((3, 2))}, "next_observations has shape"),
        ({"actions": [0, 0.5, 1], "action_space": Discrete(2)}, "actions, row 1: 0.5 .*whole"),
        ({"action_probabilities": [1, 0.5, 0]}, "action_probabilities, row 2"),
        ({"action_space": Discrete(1)}, "actions, row 1"),
        ({"observation_space": Discrete(3)}, "next_observations, row 2"),
        ({"terminated": [0, 2, 0]}, "terminated, row 1"),
        ({"weights": [1, -1, 1]}, "weights, row 1"),
        ({"weights": [0, 0, 0]}, "weights are all zero"),
        ({"next_action_masks": [[1, 1], [0, 0], [0, 0]]}, "next_action_masks, row 2"),
        ({"action_masks": np.ones((3, 3)), "action_space": Discrete(2)}, "action_masks has shape"),
        ({"metadata": {"gamma": 2}}, "gamma"),
        ({name: [] for name in GOOD}, "empty"),
    ],
)
def test_bad_input_names_the_field_and_row(change, message):
    with pytest.raises(ValueError, match=message):
        Dataset(**GOOD | change)


def test_columns_and_whole_floats_are_taken_as_meant():
    columns = {name: np.array(GOOD[name], np.float32)[:, None] for name in list(GOOD)[1:]}
    loose = Dataset(**GOOD | columns)
    assert loose.next_observations.shape == (3,)
    assert_same_dataset(loose.replace(next_observations=[1.0, 2, 3]), Dataset(**GOOD))


def test_a_dataset_cannot_change_behind_its_checks():
    actions = np.array([0, 1, 0])
    data = Dataset(**GOOD | {"actions": actions})
    actions[0] = 99
    assert data.actions[0] == 0
    for each in (data, data[:2], data[[0, 1]], copy.deepcopy(data)):
        with pytest.raises(ValueError, match="read-only"):
            each.actions[0] = 99
    with pytest.raises(AttributeError, match="replace"):
        data.actions = actions


def test_concatenation_keeps_episodes_apart_and_fills_in_defaults():
    first = Dataset(**GOOD, metadata={"gamma": 0.9, "site": "a"})
    second = Dataset(**GOOD | {"actions": [0, 4, 0]}, weights=[2, 2, 2], metadata={"site": "b"})
    both = first + second
    assert both.episode_ids.tolist() == [0, 0, 1, 2, 2, 3]
    assert both.weights.tolist() == [1, 1, 1, 2, 2, 2]
    assert (both.action_space, both.metadata) == (Discrete(5), {"gamma": 0.9})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action_space": Discrete(3)}, "differ in action_space"),
        ({"states": [1, 2, 3]}, "dataset 0 has no states"),
        ({"observations": np.ones((3, 2)), "next_observations": np.ones((3, 2))}, "shape"),
    ],
)
def test_unlike_datasets_do_not_concatenate(change, message):
    with pytest.raises(ValueError, match=message):
        Dataset(**GOOD, action_space=Discrete(2)) + Dataset(**GOOD | change)


def test_slices_keep_their_spaces_and_episodes():
    data = Dataset(**GOOD)
    assert data[2].action_space == Discrete(2)
    assert data[[0, 2]].n_episodes == 2
    assert [part.rewards.tolist() for part in data.episodes()] == [[1, 2], [3]]
    with pytest.raises(ValueError, match="empty"):
        data[3:]


def test_a_split_divides_no_episode():
    ids = np.random.default_rng(0).integers(10, size=200)
    data = Dataset(ids, ids * 0, ids, ids, ids * 0, episode_ids=ids)
    train, test = data.split(0.7, seed=1)
    assert (train.n_episodes, test.n_episodes, len(train) + len(test)) == (7, 3, 200)
    assert not set(train.rewards) & set(test.rewards)
    assert_same_dataset(train, data.split(0.7, seed=1)[0])


def test_mirroring_swaps_actions_and_masks():
    data = Dataset(**GOOD, next_action_masks=[[1, 0]] * 3)
    image = data.mirrored(Mirror(signs=-1, actions=[1, 0], offsets=3))[3:]
    assert (image.observations.tolist(), image.actions.tolist()) == ([3, 2, 1], [1, 0, 1])
    assert image.next_action_masks.tolist() == [[False, True]] * 3
    with pytest.raises(ValueError, match="no symmetry"):
        data.mirrored()
    with pytest.raises(ValueError, match="in pairs"):
        Mirror(1, [1, 2, 0])

"""Continuous, ordered and several-column actions, in arrays, tables and files."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import lspi
from lspi import Dataset
from lspi.agents import MinimaxLSPI, TeamLSPI
from lspi.features import Factor, Polynomial

RNG = np.random.default_rng(0)
ROWS = 300
X, DOSE = RNG.normal(size=ROWS).round(4), RNG.uniform(1, 9, ROWS).round(3)
FAN, VENT = RNG.integers(3, size=(2, ROWS))


def arrays(actions, **options):
    return Dataset(X, actions, -X, X[::-1], np.zeros(ROWS), **options)


def table(action, columns, **options):
    rows = len(next(iter(columns.values())))
    cells = {"x": np.resize(X, rows), "reward": np.resize(X, rows) ** 2} | columns
    return Dataset.from_table(cells, observations="x", action=action, terminated=True, **options)


def test_many_fractions_are_continuous_and_a_few_are_settings():
    data = arrays(DOSE)
    assert data.action_space == Box(DOSE.min(), DOSE.max(), (1,), np.float64)
    assert data.schema.action_kind == "continuous"
    np.testing.assert_array_equal(data.actions[:, 0], DOSE)
    few = arrays((FAN / 10).astype(np.float32))
    assert few.action_space == Discrete(3)
    assert few.schema.action_labels == [[0, 0.1, 0.2]]
    np.testing.assert_array_equal(few.actions, FAN)
    assert few.replace(actions=DOSE).schema.action_names is None


def test_a_column_of_settings_beside_a_continuous_one_keeps_its_levels():
    for data in (arrays(np.c_[DOSE, FAN]), table(["dose", "fan"], {"dose": DOSE, "fan": FAN})):
        assert data.schema.action_levels == [None, [0, 1, 2]]
        assert (data[:100] + data[100:]).schema.action_levels == [None, [0, 1, 2]]
        assert data.schema.is_one_agent


def test_actions_outside_their_box_are_refused_with_their_row():
    row = int((DOSE > 8).argmax())
    with pytest.raises(ValueError, match=f"actions, row {row}: .* outside the action space"):
        arrays(DOSE, action_space=Box(0, 8, (1,)))
    with pytest.raises(ValueError, match=f"actions, row {row}: .* outside"):
        arrays(DOSE).replace(action_space=Box(0, 8, (1,)))
    with pytest.raises(ValueError, match=f"row {row}, column 'dose': .* outside"):
        table("dose", {"dose": DOSE}, action_space=Box(0, 8, (1,)))
    assert len(arrays(DOSE.clip(1, 2.1), action_space=Box(1, 2.1, (1,), np.float32))) == ROWS


def test_a_recorder_loses_nothing_of_what_an_env_was_sent(tmp_path):
    data = lspi.collect(gym.make("Pendulum-v1"), policy=lambda _: [2.5], steps=5)
    data.save(tmp_path / "log.lspi")
    loaded = lspi.load(tmp_path / "log.lspi")
    assert (loaded.actions == 2.5).all()
    assert loaded.action_space == Box(-2, 2, (1,))


def test_a_density_may_exceed_one_and_masks_make_no_sense():
    assert arrays(DOSE, action_probabilities=np.full(ROWS, 3.0)).action_probabilities[0] == 3
    with pytest.raises(ValueError, match="action_masks are for discrete actions"):
        arrays(DOSE, action_masks=np.ones((ROWS, 2)))


def test_joined_logs_span_both_boxes():
    assert (arrays(DOSE) + arrays(DOSE + 5)).action_space.high == DOSE.max() + 5
    with pytest.raises(ValueError, match="differ in whether the actions are continuous"):
        arrays(DOSE) + arrays(FAN)


@pytest.mark.parametrize(
    ("column", "stated", "kind", "space"),
    [
        (DOSE, None, "continuous", Box),
        (FAN, None, "unordered", Discrete),
        (FAN, "ordered", "ordered", Discrete),
        (FAN, "continuous", "continuous", Box),
        (np.arange(ROWS) % 50, None, "ordered", Discrete),
        (np.arange(ROWS) % 50, "unordered", "unordered", Discrete),
        (DOSE.round(1), "ordered", "ordered", Discrete),
        (np.arange(3000) // 2, None, "continuous", Box),
    ],
)
def test_a_table_says_what_it_found_and_can_be_overruled(column, stated, kind, space):
    data = table("size", {"size": column}, kinds={"size": stated} if stated else None)
    assert data.schema.action_kind == kind
    assert isinstance(data.action_space, space)
    assert data.reading.kinds["size"] == kind.replace("unordered", "category")


@pytest.mark.parametrize(
    ("names", "options", "is_one"),
    [
        (["fan", "vent"], {}, True),
        (["action_0", "action_1"], {}, True),
        (["fan", "vent"], {"agents": True}, False),
        (["fan", "vent"], {"maximisers": ["fan"]}, False),
        (["action_ann", "action_bob"], {}, False),
        (["action_fan", "action_vent"], {"agents": False}, True),
    ],
)
def test_whose_the_columns_are_survives_a_file(names, options, is_one, tmp_path):
    data = table(names, dict(zip(names, (FAN, VENT), strict=True)), **options)
    assert data.action_space == MultiDiscrete([3, 3])
    data.to_table(tmp_path / "log.csv")
    for each in (data, Dataset.from_table(tmp_path / "log.csv")):
        assert each.schema.is_one_agent == is_one


def test_teams_and_games_still_take_such_columns_by_name():
    data = table(["fan", "vent"], {"fan": FAN, "vent": VENT})
    team = TeamLSPI([Factor(["fan", "vent"], Polynomial(1))]).fit(data)
    assert set(team.player().act({"vent": [0.0], "fan": [0.0]})) == {"fan", "vent"}
    assert set(MinimaxLSPI(Polynomial(1)).fit(data).player("min").act({"fan": [0.0]})) == {"vent"}


def test_continuous_actions_come_back_from_a_decimal_comma_file(tmp_path):
    data = table(["Dose", "Fan"], {"Dose": DOSE, "Fan": FAN})
    data.to_table(path := tmp_path / "log.csv")
    path.write_text(path.read_text().replace(",", ";").replace(".", ","))
    again = Dataset.from_table(path, decimal=",")
    np.testing.assert_array_equal(again.actions, data.actions)
    assert (data + again).schema.action_columns == ["Dose", "Fan"]


def test_text_beside_an_amount_is_refused():
    with pytest.raises(ValueError, match="'mode' holds text"):
        table(["dose", "mode"], {"dose": DOSE, "mode": np.array(["a", "b", "c"])[FAN]})

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import lspi
from lspi.agents import FQI
from lspi.learning import regressors
from lspi.solvers.forests import Forest, leaf_sums


def grown(points, targets):
    ensemble = ExtraTreesRegressor(3, min_samples_leaf=2, random_state=0).fit(points, targets)
    leaves = (forest := Forest.of(ensemble)).leaves(points)
    mass = np.maximum(leaf_sums(leaves, np.ones(len(points)), len(forest.cuts)), 1e-300)
    forest.values = leaf_sums(leaves, targets, len(mass)) / mass
    return forest, mass, ensemble


def test_a_saved_forest_predicts_as_scikit_learn_does_even_on_its_cuts():
    rng = np.random.default_rng(0)
    forest, _, ensemble = grown(rng.normal(size=(300, 1)), rng.normal(size=300))
    points = forest.cuts[forest.splits, None].astype(np.float32).astype(np.float64)
    saved = forest.to_saved()
    assert Forest.from_saved(saved).predict(points) == pytest.approx(ensemble.predict(points))
    with pytest.raises(ValueError):
        Forest.from_saved(saved | {"splits": np.full_like(saved["splits"], 255)})


def test_pruning_keeps_the_splits_that_matter_and_the_mean():
    rng = np.random.default_rng(0)
    points = np.c_[rng.integers(2, size=2000), rng.normal(size=2000)]
    forest, mass, _ = grown(points, targets := 1e6 + 100 * points[:, 0] + rng.normal(size=2000))
    small = forest.pruned(mass, 30)
    assert 3 <= small.splits.sum() <= 30 < forest.splits.sum()
    assert abs(small.predict(points) - 1e6 - 100 * points[:, 0]).max() < 1
    assert small.predict(points).mean() == pytest.approx(targets.mean(), abs=1e-4)


def test_a_tree_agents_file_does_not_grow_with_its_log(tmp_path, monkeypatch):
    monkeypatch.setattr(regressors, "_MOST_SPLITS", 10_000)
    data = lspi.collect("CartPole-v1", steps=2000, seed=0)
    agent = FQI("trees", gamma=0.9, seed=0, max_iterations=2).fit(data)
    agent.save(path := tmp_path / "agent.lspi")
    assert path.stat().st_size < 9.25 * 10_000 + 20_000
    assert (lspi.load(path).q_values(data.observations) == agent.q_values(data.observations)).all()

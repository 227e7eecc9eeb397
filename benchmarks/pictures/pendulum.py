"""What RCPI learns from on the pendulum, and the policies of three classifiers."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

import lspi
from lspi.episodes.rollouts import Rollouts
from lspi.learning.examples import tested
from lspi.policies.uniform import Uniform

PENDULUM = "LSPI/InvertedPendulum-v0"
CLASSIFIERS = {
    "Polynomial SVM": SVC(kernel="poly", degree=2, coef0=1),
    "Gaussian SVM": "svm",
    "Network of 5 units": MLPClassifier((5,), "tanh", solver="lbfgs", alpha=0.1),
}
_LABELS = {"xlabel": "angle θ (rad)", "ylabel": "angular velocity (rad/s)"}


def examples(path: Path, quick: bool) -> None:
    recipe, rng = lspi.recipe(PENDULUM, "rcpi"), np.random.default_rng(0)
    simulator, states = recipe.make_env().unwrapped.simulator, recipe.collect(200, 0).observations
    returns = Rollouts(simulator, 40, 0.95).returns(
        states, Uniform(simulator.action_space), 20, rng
    )
    good, bad = (labels[:, 0] for labels in tested(returns, 0.95))
    known = states[good | bad]
    machine: Any = SVC(kernel="poly", degree=2, coef0=1)
    machine.fit((known - states.mean(axis=0)) / states.std(axis=0), good[good | bad])
    figure = Figure((6.4, 4.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot(*states[good].T, "+", color="#117733", label="−50 N is best")
    axes.plot(*states[bad].T, "x", color="#cc3311", label="−50 N is clearly worse")
    axes.plot(*known[machine.support_].T, "ko", mfc="none", ms=11, label="support vector")
    axes.set(**_LABELS)
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path)


def policies(path: Path, quick: bool) -> None:
    recipe = lspi.recipe(PENDULUM, "rcpi")
    lines = np.linspace(*recipe.settings["distribution"], 200).T
    grid = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*lines)])
    figure = Figure((11, 3.4), dpi=100, layout="constrained")
    panels, palette = figure.subplots(1, 3), ListedColormap(["#555555", "#dddddd", "#cc3311"])
    for axes, (name, classifier) in zip(panels, CLASSIFIERS.items(), strict=True):
        agent = recipe.agent(classifier=classifier, max_iterations=2, seed=0).fit()
        actions = agent.predict(grid)[0].reshape(200, 200)
        mesh = axes.pcolormesh(*lines, actions, cmap=palette, vmin=-0.5, vmax=2.5)
        axes.set(title=name, **_LABELS)
    figure.colorbar(mesh, ax=panels).set_ticks(range(3), labels=["−50 N", "0 N", "+50 N"])
    figure.savefig(path)

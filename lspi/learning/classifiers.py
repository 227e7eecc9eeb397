"""Training a classifier on the examples that rollouts give."""

import math
import warnings
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.checks import check_choice
from lspi.features.custom import seeded_clone
from lspi.features.smooth import RBF, Polynomial
from lspi.learning.examples import Examples
from lspi.solvers.losses import CLASSES, Head
from lspi.solvers.network import Network
from lspi.solvers.training import BATCH, Trainer
from lspi.values.scores import NEVER, ClassScores, EstimatorScores, NetworkScores

_MOST_MONOMIALS = 300
_HIDDEN, _STEPS, _RATE, _WIDEST_INPUT = 16, 600, 0.02, 4.0


def as_estimator(classifier: Any, dimensions: int) -> Any:
    if not isinstance(classifier, str | None):
        if not (hasattr(classifier, "fit") and hasattr(classifier, "get_params")):
            raise TypeError(
                f"classifier must be 'svm', 'network' or an estimator, not {classifier!r}"
            )
        return classifier
    if check_choice("classifier", classifier or "svm", ["svm", "network"]) == "network":
        return classifier
    from sklearn.svm import SVC

    return SVC(gamma=1 / dimensions)


def _by_own_network(
    inputs: FloatArray, examples: Examples, per_action: bool, seed: int
) -> ClassScores | None:
    """A softmax over the actions or, `per_action`, one over "no" and "yes" for each."""
    (positive, negative), rng = examples, np.random.default_rng(seed)
    if per_action:
        heads = [Head(CLASSES, 2)] * positive.shape[1]
        targets = np.where(positive | negative, positive, np.nan)
    else:
        heads = [Head(CLASSES, positive.shape[1])]
        targets = np.where(positive.any(axis=1), positive.argmax(axis=1), np.nan)[:, None]
    if not len(rows := np.flatnonzero(~np.isnan(targets).all(axis=1))):
        return None
    scale = _WIDEST_INPUT / max(abs(inputs).max(), _WIDEST_INPUT)
    trainer = Trainer(Network.random(inputs.shape[1], heads, rng, _HIDDEN))
    batches, rates = rng.choice(rows, (_STEPS, BATCH)), np.linspace(_RATE, 0, _STEPS)
    return ClassScores(trainer.descend(scale * inputs, targets, batches, rates), scale)


def _fitted(estimator: Any, inputs: FloatArray, labels: IntArray, seed: int) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    # Noisy labels are not meant to be fitted to the end.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return seeded_clone(estimator, seed).fit(inputs, labels)


def train(
    estimator: Any, inputs: FloatArray, examples: Examples, per_action: bool | None, seed: int
) -> NetworkScores | EstimatorScores | ClassScores | None:
    """None if there is nothing to learn from. Networks by default use positive examples alone."""
    if isinstance(estimator, str):
        return _by_own_network(inputs, examples, bool(per_action), seed)
    from sklearn.neural_network import MLPClassifier

    actions, labelled = examples.positive.shape[1], examples.positive.any(axis=1)
    if per_action or (per_action is None and not isinstance(estimator, MLPClassifier)):
        return _one_each(estimator, inputs, examples, seed) if examples.negative.any() else None
    labels = examples.positive[labelled].argmax(axis=1)
    if len(classes := np.unique(labels)) < 2:
        only = [0.0 if action in classes else NEVER for action in range(actions)]
        return EstimatorScores(only, actions, True) if len(classes) else None
    fitted = _fitted(estimator, inputs[labelled], labels, seed)
    if type(fitted) is not MLPClassifier:
        return EstimatorScores([fitted], actions, False)
    last, offsets = np.zeros((len(fitted.coefs_[-1]), actions)), np.full(actions, NEVER)
    outputs = classes[-fitted.n_outputs_ :]  # Two classes have one output, against zero.
    offsets[classes] = 0.0
    last[:, outputs], offsets[outputs] = fitted.coefs_[-1], fitted.intercepts_[-1]
    return NetworkScores(
        None, [*fitted.coefs_[:-1], last], [*fitted.intercepts_[:-1], offsets], fitted.activation
    )


def _as_polynomials(scorer: EstimatorScores, degree: int, inputs: FloatArray) -> NetworkScores:
    """Such SVMs' margins are polynomials, so a fit to them at random points is exact."""
    reach = np.full(inputs.shape[1], abs(inputs).max() or 1.0)
    basis = Polynomial(degree, low=-reach, high=reach)
    points = np.random.default_rng(0).uniform(-reach, reach, (3 * _MOST_MONOMIALS, len(reach)))
    weights: Any = np.linalg.lstsq(basis.transform(points), scorer.scores(points))[0]
    return NetworkScores(basis, [weights], [np.zeros(scorer.actions)])


def _one_each(estimator: Any, inputs: FloatArray, examples: Examples, seed: int) -> Any:
    """An action's negative examples include every state in which another is the positive one."""
    from sklearn.svm import SVC

    each: list[Any] = []
    for positive, negative in zip(examples.positive.T, examples.negative.T, strict=True):
        if positive.any() and negative.any():
            used = positive | negative
            each.append(_fitted(estimator, inputs[used], 1 * positive[used], seed))
        else:
            each.append(float(positive.any()) - float(negative.any()))
    machines = [one for one in each if not isinstance(one, float)]
    if machines and type(estimator) is SVC and estimator.kernel in ("poly", "linear"):
        degree, dimensions = estimator.degree if estimator.kernel == "poly" else 1, inputs.shape[1]
        if math.comb(dimensions + degree, degree) <= _MOST_MONOMIALS:
            return _as_polynomials(EstimatorScores(each, len(each), True), degree, inputs)
    gaussian = (
        type(estimator) is SVC
        and estimator.kernel == "rbf"
        and not isinstance(estimator.gamma, str)
    )
    if gaussian and machines:
        return _as_gaussians(each, estimator.gamma)
    return EstimatorScores(each, len(each), True)


def _as_gaussians(each: list[Any], gamma: float) -> NetworkScores:
    """One layer on all the SVMs' support vectors. An action with no SVM has a fixed score."""
    machines = [one for one in each if not isinstance(one, float)]
    centres, place = np.unique(
        np.vstack([m.support_vectors_ for m in machines]), axis=0, return_inverse=True
    )
    weights, offsets, used = np.zeros((len(centres) + 1, len(each))), np.zeros(len(each)), 0
    for action, one in enumerate(each):
        offsets[action] = one if isinstance(one, float) else one.intercept_[0]
        if not isinstance(one, float):
            np.add.at(
                weights[1:, action], place[used : used + len(one.support_)], one.dual_coef_[0]
            )
            used += len(one.support_)
    return NetworkScores(RBF(centres, (2 * gamma) ** -0.5), [weights], [offsets])

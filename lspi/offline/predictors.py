"""The parts of a learned model: what predicts motion, what rewards, and what endings.

Each is a linear trend, which carries past the edge of the data, plus a network for what is left.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi.offline.columns import Encoder, Kinds, is_significant, telling_columns
from lspi.offline.exogenous import Chain
from lspi.offline.log import Log
from lspi.solvers.losses import CLASSES, MEAN, Head, gaussians
from lspi.solvers.network import Network
from lspi.solvers.training import Split, train, training_steps

_CLEAR_SLOPE = 4.0
"""Standard errors."""
_EXACT = 1e-4
"""A trend that leaves less than this share of the spread needs no network."""
_ENDING_SHARE = 0.1
"""The least share of each batch that is endings."""
_FEWEST_ENDINGS = 20
"""Of fewer, too few would be held out to show whether training helps."""


class Trend:
    """Least squares on the inputs that some target clearly depends on.

    Slopes that fit noise would flatter a policy that was fitted to the same noise.
    """

    def __init__(self, inputs: Array, targets: FloatArray, weights: FloatArray) -> None:
        shares = weights / weights.sum()
        centre, mean = shares @ inputs, shares @ targets
        x, y = (
            (each - middle) * np.sqrt(shares)[:, None]
            for each, middle in ((inputs, centre), (targets, mean))
        )
        gram, moments, total = x.T @ x, x.T @ y, (y * y).sum(axis=0)
        ridged = gram + 1e-8 * np.eye(len(gram))
        slopes = (inverse := np.linalg.inv(ridged)) @ moments
        left = np.maximum(total - (slopes * moments).sum(axis=0), 1e-9 * total + 1e-300)
        freedom = max(1 / (shares @ shares) - len(gram), 1e-9)
        variances = np.outer((inverse @ gram * inverse).sum(axis=1), left) / freedom
        self.relied_on = kept = (slopes**2 > _CLEAR_SLOPE**2 * np.maximum(variances, 1e-18)).any(
            axis=1
        )
        self._slopes = np.zeros(slopes.shape)
        self._slopes[kept] = np.linalg.solve(ridged[np.ix_(kept, kept)], moments[kept])
        self._offset = mean - centre @ self._slopes
        self.scale = np.sqrt(((y - x @ self._slopes) ** 2).sum(axis=0))
        self.is_exact = self.scale <= _EXACT * np.sqrt(total) + 1e-12 * abs(mean)

    def __call__(self, inputs: Array) -> FloatArray:
        return self._offset + inputs @ self._slopes

    def left_of(self, inputs: Array, targets: FloatArray) -> FloatArray:
        return (targets - self(inputs)) / np.where(self.is_exact, np.inf, self.scale)


class Predictor:
    """Numbers that follow a trend, and then classes."""

    def __init__(
        self,
        inputs: Array,
        numbers: FloatArray,
        classes: Sequence[IntArray],
        heads: Sequence[Head],
        weights: FloatArray,
        steps: int,
        hidden: int,
        rng: Generator,
        emphasis: FloatArray | float = 1.0,
        stops_early: bool = True,
    ) -> None:
        """Rows whose `numbers` are NaN serve only the classes."""
        known = ~np.isnan(numbers).any(axis=1)
        self.trend = Trend(inputs[known], numbers[known], weights[known])
        targets = np.column_stack([self.trend.left_of(inputs, numbers), *classes]).astype(
            np.float32
        )
        self.network, split = (
            Network.random(inputs.shape[1], heads, rng, hidden),
            Split.of(weights, rng),
        )
        self.network.start_from_shares(targets)
        if classes or not self.trend.is_exact.all():
            self.network = train(
                self.network,
                inputs,
                targets,
                split if stops_early else Split.of(weights, rng, 0),
                steps,
                rng,
                emphasis=emphasis,
            )
        self._held_rows = split.held_out
        self._held_out = inputs[split.held_out], targets[split.held_out]

    def relied_on(self, encoder: Encoder, rng: Generator) -> IntArray:
        """The observation's columns that help it to predict."""
        linear = encoder.owners[self.trend.relied_on[: len(encoder.owners)]]
        return np.union1d(
            linear[linear >= 0], telling_columns(self.network, encoder, *self._held_out, rng)
        )

    def _reward(self, inputs: Array, outputs: Array) -> FloatArray:
        return self.trend(inputs)[:, 0] + self.trend.scale * outputs[:, 0]


class Motion(Predictor):
    """The next observation, from the rows that do not end."""

    def __init__(
        self,
        log: Log,
        kinds: Kinds,
        inputs: Array,
        weights: FloatArray,
        epochs: float,
        rng: Generator,
    ) -> None:
        going, self._count = ~log.data.terminated, len(kinds.numbers)
        after = log.next_points[going]
        super().__init__(
            inputs[going],
            (after - log.points[going])[:, kinds.numbers],
            [category.codes(after) for category in kinds.categories],
            kinds.heads,
            weights[going],
            training_steps(len(log), epochs),
            64,
            rng,
        )
        self._categories, self._weights = kinds.categories, weights[going]
        self._counted: dict[int, FloatArray] = {}

    def prefer_counts(self, chains: Mapping[int, Chain]) -> None:
        """For the categories with these numbers, unless the network clearly predicts one better."""
        held, others = self._held_rows, self._weights.copy()
        others[held] *= len(held) == len(others)
        losses = self.network.losses(*self._held_out)[:, self._count :]
        for number, chain in chains.items():
            counted = -chain.log_probabilities(others)[chain.before[held], chain.after[held]]
            if not is_significant(counted - losses[:, number]):
                self._counted[number] = chain.log_probabilities(self._weights)

    def __call__(self, inputs: Array, points: FloatArray) -> tuple[FloatArray, FloatArray, Array]:
        """The means and spreads of the numbers' changes, and the categories' logits."""
        outputs = self.network(inputs)
        means, spreads = gaussians(outputs[:, : 2 * self._count])
        scale = self.trend.scale * ~self.trend.is_exact
        logits, first = outputs[:, 2 * self._count :], 0
        for number, category in enumerate(self._categories):
            own = slice(first, first := first + len(category.values))
            if number in self._counted:
                logits[:, own] = self._counted[number][category.codes(points)]
        return self.trend(inputs) + scale * means, scale * spreads, logits


class Rewards(Predictor):
    """The reward of a row that does not end.

    Its inputs include how the observation changed, which often settles the reward exactly.
    """

    def __init__(
        self, log: Log, inputs: Array, weights: FloatArray, epochs: float, rng: Generator
    ) -> None:
        going, self._range = ~log.data.terminated, log.tally.going[:2]
        super().__init__(
            inputs[going],
            log.data.rewards[going, None],
            [],
            [Head(MEAN)],
            weights[going],
            training_steps(len(log), epochs),
            48,
            rng,
        )

    def __call__(self, inputs: Array) -> FloatArray:
        return self._reward(inputs, self.network(inputs)).clip(*self._range)


class Endings(Predictor):
    """Whether a row ends, and what it then pays. Regressed with the rest, that would smear."""

    def __init__(
        self, log: Log, inputs: Array, weights: FloatArray, epochs: float, rng: Generator
    ) -> None:
        ended, self._range = log.data.terminated, log.tally.ending[:2]
        classes = [] if ended.all() else [ended.astype(np.int64)]
        super().__init__(
            inputs,
            np.where(ended, log.data.rewards, np.nan)[:, None],
            classes,
            [Head(MEAN), *[Head(CLASSES, 2)] * len(classes)],
            weights,
            training_steps(len(log), epochs),
            48,
            rng,
            np.where(ended, max(_ENDING_SHARE / ended.mean(), 1), 1.0),
            stops_early=ended.sum() >= _FEWEST_ENDINGS or ended.mean() > _ENDING_SHARE,
        )

    def __call__(self, inputs: Array) -> tuple[FloatArray, FloatArray]:
        """The probability of an ending, and its reward."""
        outputs = self.network(inputs).astype(np.float64)
        odds = (
            outputs[:, 2] - outputs[:, 1] if outputs.shape[1] > 1 else np.full(len(inputs), np.inf)
        )
        return expit(odds), self._reward(inputs, outputs).clip(*self._range)

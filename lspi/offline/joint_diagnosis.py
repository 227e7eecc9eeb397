"""What may be wrong with the fit of a game or a team, each with the next step to take."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.text import some
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.learning.kinds import has_no_stakes
from lspi.offline.randomness import acts_at_random
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.turns import TurnSchema, by_mover
from lspi.values.layouts import chosen_values
from lspi.values.support import Tally

_SAMPLE, _SAMPLE_CELLS, _TESTED_AGENTS = 2000, 2_000_000, 12
_FEW_REWARDS, RARE_SHARE = 50, 0.05


def _by_agent(
    data: Dataset, schema: Schema
) -> Iterator[tuple[str, Array, Array, BoolArray | None]]:
    """Each agent's name and rows, and in those its actions counted from 0 and its masks."""
    actions, masks = data.actions - schema.first_actions, data.action_masks
    movers = schema.roles.movers(data.observations) if schema.takes_turns else None
    ends = schema.action_counts.cumsum()
    for agent, name in enumerate(schema.roles.agents):
        if movers is None:
            places = slice(ends[agent] - schema.action_counts[agent], ends[agent])
            own = None if masks is None else masks[:, places]
            yield name, np.arange(len(data)), actions[:, agent], own
        elif len(rows := np.flatnonzero(movers == agent)):
            yield name, rows, actions[rows], None if masks is None else masks[rows]


def steered_agents(data: Dataset, schema: Schema) -> list[str]:
    """Those among the first few in whose actions quick tests find a pattern."""
    steered = []
    for agent, (name, rows, actions, masks) in enumerate(
        islice(_by_agent(data, schema), _TESTED_AGENTS)
    ):
        space = spaces.Discrete(schema.action_counts[0 if schema.takes_turns else agent])
        seen, zeros = data.observations[rows], np.zeros(len(rows))
        own = Dataset(seen, actions, zeros, seen, zeros, action_masks=masks, action_space=space)
        if not acts_at_random(own, is_table=False):
            steered.append(str(name))
    return steered


class JointDiagnosis:
    """Keeps counts and a sample in place of the dataset, so that the work can wait.

    Unless `is_whole`, the data is only the first chunk, in which a lack proves nothing.
    """

    def __init__(
        self, policy: LinearQPolicy, schema: Schema, data: Dataset, gamma: float,
        findings: list[str], is_whole: bool,
    ) -> None:  # fmt: skip
        self._policy, self._schema, self._gamma = policy, schema, gamma
        self._tally, self._is_whole = Tally.of(data, schema), is_whole
        rows = int(np.clip(_SAMPLE_CELLS // policy.q.layout.size, 100, _SAMPLE))
        self._sample = data[np.random.default_rng(0).permutation(len(data))[:rows]]
        self._findings = [*self._information(), *findings]
        if is_whole:
            self._findings += [*self._signal(data), *self._coverage(data)]

    def __call__(self) -> list[str]:
        return [*self._findings, *self._habits(), *self._values()]

    def _information(self) -> Iterator[str]:
        schema = self._schema
        if schema.metadata.get("hidden_information"):
            yield (
                "This game has hidden information, which is outside the method. The policy takes "
                "what it observes for the whole state, so it cannot bluff and is no equilibrium. "
                "Use a method for such games, such as CFR."
            )
        if isinstance(schema, TurnSchema) and schema.hides_the_mover and schema.is_game:
            yield (
                "The observations do not tell whose move it is, so `predict` takes it for the "
                "maximiser's wherever it may be. Play through `player(side)`."
            )

    def _signal(self, data: Dataset) -> Iterator[str]:
        usual = np.partition(data.rewards, middle := len(data) // 2)[middle]
        unusual = np.count_nonzero(data.rewards != usual)
        few = _FEW_REWARDS * min(len(self._schema.roles.agents), 4)
        if has_no_stakes(data):
            yield (
                f"Every reward is {usual + 0:g} and nothing in the data tells good from bad. "
                "Collect episodes that reach a reward, say from other starts."
            )
        elif 0 < unusual < min(few, RARE_SHARE * len(data)):
            yield (
                f"Only {unusual} of {len(data):,} rewards differ from {usual + 0:g}: they are too "
                "rare to learn from, and the policy may be no better than a random one. Collect "
                "more, or from starts nearer to a reward."
            )

    def _coverage(self, data: Dataset) -> Iterator[str]:
        schema, never = self._schema, []
        for agent, (name, _, actions, masks) in enumerate(_by_agent(data, schema)):
            labels = schema.action_labels[0 if schema.takes_turns else agent]
            lacking = np.bincount(actions, minlength=len(labels)) == 0
            if len(own := np.flatnonzero(lacking & (masks is None or masks.any(axis=0)))):
                never.append(f"{name} never takes {[labels[a] for a in own[:10]]}")
        if never:
            yield (
                f"In the data {some(never, 5)}. Nothing is known of those actions. Collect with "
                "some random moves."
            )

    def _habits(self) -> Iterator[str]:
        if steered := steered_agents(self._sample, self._schema):
            yield (
                f"These agents did not act uniformly at random: {some(steered, 5)}. The values of "
                "what they seldom did are guesses, and games and teams get no verdict. Try the "
                "policy with lspi.evaluate before you rely on it."
            )

    def _values(self) -> Iterator[str]:
        policy, data, schema = self._policy, self._sample, self._schema
        data = by_mover(data, schema) if schema.takes_turns else data
        values, ranks = policy.q.ranked(data.observations)
        if ranks is not None:
            legal = policy.selector.allowed(None, data.action_masks)
            legal = np.ones(ranks.shape, np.bool_) if legal is None else legal
            if (share := np.mean(ranks[legal] < 1)) > 0.2:
                yield (
                    f"In the data's own states, {share:.0%} of the legal choices were never tried, "
                    "so the policy avoids them. Collect more, or pass coarser features."
                )
        if self._is_whole and self._gamma < 1:
            low, high = self._tally.value_range(self._gamma)
            choice, slack = policy.q.layout.choice_of(data.actions), max(high - low, -low, high) / 2
            taken = chosen_values(values, choice)
            if (share := np.mean((taken < low - slack) | (taken > high + slack))) > 0.05:
                yield (
                    f"{share:.0%} of the Q-values lie far outside [{low:.3g}, {high:.3g}], which "
                    "is all that the rewards allow. Lower gamma, or use other features."
                )

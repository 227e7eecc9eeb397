"""Choosing a policy that is likely to improve on the logger, or else the logger's clone."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.intervals import Estimate
from lspi._utils.progress import progress_bar
from lspi._utils.seeds import stream
from lspi._utils.threads import once, serial_blas, workers
from lspi.data.dataset import Dataset
from lspi.features.scaling import clocks_in
from lspi.offline.assessment import Assessment, Assessor
from lspi.offline.cautious_table import cautious_table
from lspi.offline.conservative_q import MeanQ, NetworkQ, QLearner, Settings
from lspi.offline.estimators import Estimators
from lspi.offline.log import Log
from lspi.offline.search import Search
from lspi.policies.fitted import FittedPolicy
from lspi.policies.q_policy import QPolicy
from lspi.policies.supported import GuardedPolicy, SupportedPolicy
from lspi.values.region import KnownStates, Neighbourhood, Region

Learner: TypeAlias = Callable[[], FittedPolicy | None]
"""Gives None if it fails, as by diverging."""

CLONE, _OWN, _CAUTIOUS = "the logger's clone", "its own Q-function", "a cautious table"
_LIKELIEST, _MEAN = "the logger's likeliest action", "the mean of the Q-networks"
_MEAN_FAVOUR, _CLOSE_AGREEMENT = 1.05, 0.95
_SLIGHT_SHARE = 0.05
"""A candidate may leave the log with this much more probability than the clone, and pay nothing."""
_ALLOWANCE = 1 / 3
"""How far a gain is moved toward the low end of its interval."""
_LONG_RUN, _LONG_RUNS = 400, 128
_CLEARLY_MORE = 0.15
"""A difference between two candidates' probabilities of leaving the log in a long run."""
_METHOD = "the gain over the logger, less an allowance for what is uncertain about it"
_NETWORKS = {
    "a Q-network with a light conservative penalty": Settings(0.003, 0.7),
    "a Q-network with a medium conservative penalty": Settings(0.01, 0.9),
    "a Q-network with a heavy conservative penalty": Settings(0.1, 0.9),
    "a Q-network trained on the learned model": Settings(0.0, 0.7, on_model=True),
    "a Q-network trained on the model to stay in the log": Settings(0.0, 0.7, True, is_fenced=True),
}


class Choice(NamedTuple):
    policy: FittedPolicy
    assessment: Assessment
    search: Search
    findings: list[str]


def simple_learners(estimators: Estimators, seed: int | None) -> dict[str, Learner]:
    """Those that take next to no time."""
    log, likeliest = estimators.log, estimators.clone(draws=False)
    learners: dict[str, Learner] = {_LIKELIEST: lambda: likeliest}
    if estimators.is_tabular:
        prior_rows = estimators.table.prior_rows
        learners[_CAUTIOUS] = cache(partial(cautious_table, log, prior_rows, seed))
    return learners


def network_learners(
    estimators: Estimators, is_random: bool, seed: int | None
) -> dict[str, Learner]:
    if estimators.is_tabular:
        return {}
    # Random play tries every action everywhere, which leaves a model less room to be exploited.
    model = estimators.simulation.model if is_random else estimators.practice_model
    shared = QLearner(estimators.cleaned, estimators.behaviour, model)
    streams = stream(seed, "learning").spawn(len(_NETWORKS))
    networks: dict[str, Any] = {
        name: once(partial(shared.learn, settings, rng))
        for (name, settings), rng in zip(_NETWORKS.items(), streams, strict=True)
    }
    if is_random:  # Elsewhere one member's wild value for a rare action spoils the mean.
        networks[_MEAN] = partial(_mean_of, list(networks.values()))
    return {name: partial(lambda q: shared.policy(q()), q) for name, q in networks.items()}


def _mean_of(networks: list[Callable[[], NetworkQ]]) -> MeanQ:
    return MeanQ([network() for network in networks])


def region_of(log: Log, is_tabular: bool, telling: IntArray | None = None) -> Region:
    seen = log.data.observations
    return (
        KnownStates.of(seen) if is_tabular else Neighbourhood.of(seen, telling, clocks_in(log.data))
    )


def _cautious_gain(assessment: Assessment, most_outside: float, allowance: float) -> float:
    """Chance may fall either way, but what lies outside the log is no matter of chance."""
    gain = assessment.gain
    if assessment.outside > most_outside and assessment.verdict != "better":
        return gain.low
    return gain.mean - allowance * (gain.mean - gain.low)


def _scores(assessments: dict[str, Assessment], is_random: bool) -> FloatArray:
    # Nearly any good policy leaves a log of random play, and there is no controller to lose.
    most_outside = 1.0 if is_random else assessments[CLONE].outside + _SLIGHT_SHARE
    # The likeliest action was not fitted to the rewards, so no luck in them flatters it. A cautious
    # table takes that action too unless it has a reason not to, and so needs no such rival.
    unflattered = None if _CAUTIOUS in assessments else _LIKELIEST
    scores = {
        name: _cautious_gain(each, most_outside, 0.0 if name == unflattered else _ALLOWANCE)
        for name, each in assessments.items()
    }
    scores[CLONE] = 0.0  # It stands for changing nothing.
    # The mean is steadier than its members, in ways too fine for the model to see, unless one of
    # them has plainly failed.
    if _MEAN in scores and min(scores[name] for name in _NETWORKS) > scores[_MEAN] / 2:
        scores[_MEAN] *= _MEAN_FAVOUR
    if _CAUTIOUS in scores and not is_random:  # It has allowed for chance already.
        scores[_CAUTIOUS] = assessments[_CAUTIOUS].gain.mean
    return np.array(list(scores.values()))


def _chance_of_leaving(
    policy: FittedPolicy, estimators: Estimators, region: Region, seed: int | None
) -> float:
    """In a long run on the model, which goes on past any time limit of the log's."""
    log, rng, left = estimators.log, stream(seed, "learning"), np.zeros(_LONG_RUNS)
    starts = log.data.observations[rng.choice(log.starts, _LONG_RUNS, p=log.start_weights)]
    chance, acting = rng.spawn(2)
    for step in estimators.simulation.model.rollouts([policy], starts, _LONG_RUN, chance, acting):
        is_out = ~region.contains(step.observations)
        left[step.paths] = np.maximum(left[step.paths], step.alive * is_out)
    return float(left.mean())


def _favouring_the_steady(
    scores: FloatArray, gains: list[Estimate], leaving: Callable[[int], float]
) -> FloatArray:
    """Of candidates that the log cannot tell apart, those that wander off it get their low end."""
    close = [i for i, gain in enumerate(gains) if scores[i] > 0 and gain.mean >= scores.max()]
    if len(close) > 1:
        probabilities = np.array([leaving(i) for i in close])
        for i in np.array(close)[probabilities > probabilities.min() + _CLEARLY_MORE]:
            scores[i] = gains[i].low
    return scores


def choose(
    assessor: Assessor,
    learners: Mapping[str, Learner],
    is_random: bool,
    seed: int | None,
    progress: bool,
    region: Region | None = None,
) -> Choice:
    """The first learner with the best cautious gain, or the clone if none has one above 0.

    Outside any `region` each acts as the clone does, and is assessed so.
    """

    def tried(learn: Learner) -> tuple[FittedPolicy, Assessment] | None:
        if (policy := learn()) is None:
            return None
        policy = policy if region is None else GuardedPolicy(policy, clone, region)
        return policy, assessor.assess(policy)

    with serial_blas, progress_bar(progress, "fit", "candidates", len(learners) + 1) as advance:
        # Alone, so that the estimators are fitted before several threads ask them.
        clone = assessor.estimators.clone(seed=seed)
        found: dict[str, tuple[FittedPolicy, Assessment]] = {CLONE: (clone, assessor.assess(clone))}
        advance(1)
        with workers(None, len(learners)) as run:
            for name, result in zip(learners, run(tried, learners.values()), strict=True):
                found |= {} if result is None else {name: result}
                advance(1)
    policies, assessments = zip(*found.values(), strict=True)
    scores = _scores(dict(zip(found, assessments, strict=True)), is_random)
    if region is not None and not (estimators := assessor.estimators).is_tabular:
        with serial_blas:
            scores = _favouring_the_steady(
                scores,
                [each.gain for each in assessments],
                lambda i: _chance_of_leaving(policies[i], estimators, region, seed),
            )
    search = Search(list(found), scores, _METHOD, list(policies))
    assessment = assessments[search.best_index]
    findings = [_advice(search, assessment), *assessment.reasons, *_ignored(assessor.estimators)]
    return Choice(search.best, assessment, search, findings)


def _advice(search: Search, assessment: Assessment) -> str:
    name, gain = search.names[search.best_index], f"{assessment.gain:,.4g}"
    if name == CLONE:
        return (
            "The log cannot show a gain from any candidate, so this agent is the logger's clone. "
            "Keep what you have, and let it try other actions now and then."
        )
    if assessment.verdict == "better":
        return f"This agent acts by {name}, which the log shows to be better: a gain of {gain}."
    if name == _LIKELIEST:
        return (
            "The log cannot show a gain from any candidate, so this agent is the logger's clone, "
            f"less its random moves. The log favours dropping those, with a gain of {gain}. It is "
            "not cleared to replace the logger."
        )
    return (
        f"This agent acts by {name}. The log favours it, but does not establish a gain: "
        f"{gain}. It is not cleared to replace the logger."
    )


def _ignored(estimators: Estimators) -> Iterator[str]:
    if estimators.is_tabular:
        return
    log = estimators.log
    used = set(estimators.simulation.model.encoder.columns.tolist())
    if (columns := log.schema.columns) is None:
        unused: list[Any] = [i for i in range(log.points.shape[1]) if i not in used]
    else:
        unused = [column.name for column in columns if used.isdisjoint(column.positions)]
    if unused:
        yield f"Columns {unused} tell nothing about the rewards, the dynamics or the logger."


def choose_beside(
    learned: QPolicy[Any], dataset: Dataset, gamma: float, seed: int | None
) -> Choice:
    """The same choice on a controller's log, between a learned policy and the simple learners."""
    assessor = Assessor(dataset, gamma=gamma, seed=seed)
    estimators = assessor.estimators
    with serial_blas:
        learners = simple_learners(estimators, seed)
        if dataset.schema.is_continuous:  # Its policy keeps to the logger's support already.
            learners = {_OWN: lambda: learned} | learners
        elif not estimators.is_tabular:
            learners = {_OWN: partial(SupportedPolicy, learned, estimators.behaviour)} | learners
        # The assessment counts the very rows that a plain table was fitted to, and shares its luck.
        elif _agreement(learned, learners[_CAUTIOUS](), dataset) >= _CLOSE_AGREEMENT:
            learners = {_OWN: lambda: learned}
    return choose(assessor, learners, is_random=False, seed=seed, progress=False)


def _agreement(first: Any, second: Any, dataset: Dataset) -> float:
    """The probability that two policies act alike in a logged state."""
    ours, theirs = (
        each.probabilities(dataset.observations, dataset.action_masks) for each in (first, second)
    )
    return float(np.average((ours * theirs).sum(axis=1), weights=dataset.weights))

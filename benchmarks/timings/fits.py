from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import lspi
from benchmarks.baselines import block_grouped_lspi
from benchmarks.timing import Row, best_times, duration, peak_megabytes, versus
from lspi._utils.arrays import FloatArray
from lspi.agents import LSPI
from lspi.features import RBF


def _featured(data: lspi.Dataset, basis: Callable[[Any], FloatArray]) -> lspi.Dataset:
    before, after = basis(data.observations), basis(data.next_observations)
    return lspi.Dataset(before, data.actions, data.rewards, after, data.terminated, copy=False)


def _fit(data: lspi.Dataset, threads: int = 1) -> LSPI:
    return LSPI(np.asarray, gamma=0.8, max_iterations=10, threads=threads).fit(data)


def _against_numpy(job: str, data: lspi.Dataset) -> Row:
    agent, discounts = _fit(data), data.discounts(0.8)
    actions = agent.policy_.schema.joint_count

    def peer() -> FloatArray:
        return block_grouped_lspi(
            data.observations, data.actions, data.rewards, data.next_observations, discounts,
            actions, agent.report_.iterations,
        )  # fmt: skip

    seen = data.observations[:5000]
    ours = agent.at_iteration(agent.report_.iterations).q_values(seen)
    gap = abs(seen @ peer().reshape(actions, -1).T - ours).max() / abs(ours).max()
    row = versus(f"{job}, {agent.report_.iterations} iterations", lambda: _fit(data), "NumPy", peer)
    if len(data) < agent.weights_.size:
        return row._replace(peer=f"{row.peer}; underdetermined")
    return row._replace(peer=f"{row.peer}; Q within {gap:.0e}")


def _bicycle(samples: int, seed: int = 0) -> lspi.Dataset:
    experiment = lspi.recipe("LSPI/Bicycle-v0")
    return _featured(experiment.collect(steps=samples, seed=seed), experiment.features)


def given_features() -> Iterator[Row]:
    """LSPI with features given.

    The peer is block-grouped NumPy (`benchmarks/baselines.py`), run for as many iterations as ours
    took, at most 10. Bicycle rows use the thesis's features. The others use Gaussians on the same
    rides, with the actions folded to 2 for the smallest.

    With 1,000 samples and 300 weights, both sides spend about half of their time or more in
    LAPACK's LU. With 30,000 samples and 1,500 weights it takes about 40% of ours, and the sums
    half. An earlier LU does not help there: as a preconditioner it needs over 40 steps, which cost
    more than a new one. The smallest fit's profile is flat: about 400 short Python calls check the
    input, and build the policy and the report.
    """
    for seed in range(3):
        yield _against_numpy(f"Bicycle, 100,000 samples, seed {seed}", _bicycle(100_000, seed))
    for samples in (1000, 30_000, 1_000_000):
        for width, actions in ((3, 2), (6, 5), (20, 5), (60, 5), (300, 5)):
            if (samples, width) != (1_000_000, 300):
                yield _gaussians(samples, width, actions)


def _gaussians(samples: int, width: int, actions: int) -> Row:
    rides = lspi.recipe("LSPI/Bicycle-v0").collect(steps=samples, seed=3)
    pool = lspi.recipe("LSPI/Bicycle-v0").collect(steps=6000, seed=4).observations
    basis = RBF(pool[19::20][: width - 1], 1.5 * pool.std(axis=0))
    data = _featured(rides.replace(actions=rides.actions % actions), basis)
    return _against_numpy(f"{samples:,} samples, {width * actions:,} weights", data)


def largest() -> Iterator[Row]:
    """The largest of those.

    It takes minutes and most of the memory of a 24 GB machine, so it is a group of its own.
    """
    yield _gaussians(1_000_000, 300, 5)


def scaling() -> Iterator[Row]:
    """Threads and memory.

    Bicycle fits with features given. Memory is the peak of NumPy's allocations during the fit,
    beside the size of the two feature arrays that it reads. About 3 ms of a fit is serial: the
    solves, and handing work to the threads.
    """
    for samples in (100_000, 1_000_000):
        data = _bicycle(samples)
        two, one = (lambda d=data, t=threads: _fit(d, t) for threads in (2, 1))
        yield versus(f"{samples:,} samples, two threads", two, "one thread", one)
        given = 2 * data.observations.nbytes / 1e6
        yield Row(
            f"{samples:,} samples, memory", f"{peak_megabytes(one):.0f} MB", f"{given:.0f} MB"
        )


def mushroom_fit(data: lspi.Dataset, basis: Any) -> Callable[[], Any]:
    from mushroom_rl.algorithms.value import LSPI as MushroomLSPI
    from mushroom_rl.environments import CartPole
    from mushroom_rl.features import Features
    from mushroom_rl.features.basis import GaussianRBF, PolynomialBasis
    from mushroom_rl.policy import EpsGreedy

    # Its Gaussians are exp(-d²/scale).
    gaussians = [GaussianRBF(centre, np.full(2, 2.0)) for centre in basis._rbf.centres]
    features = Features(basis_list=[PolynomialBasis(), *gaussians])
    np.testing.assert_allclose(features(data.observations[0]), basis(data.observations[:1])[0])
    columns = (data.observations, data.actions[:, None], data.rewards, data.next_observations)
    rows = list(zip(*columns, data.terminated, data.terminated, strict=True))
    shapes = {"input_shape": (10,), "output_shape": (3,), "n_actions": 3}
    info = CartPole(l=1.0).info
    return lambda: MushroomLSPI(info, EpsGreedy(0.0), dict(shapes), features=features).fit(rows)


def whole_fits() -> Iterator[Row]:
    """Whole fits and predictions.

    These include computing the features. Each library stops by its own default rule.
    """
    experiment = lspi.recipe("LSPI/InvertedPendulum-v0")
    for samples in (7900, 79_000):
        data = experiment.collect(steps=samples, seed=0)
        peer = mushroom_fit(data, experiment.features)
        yield versus(
            f"Pendulum, {samples:,} samples",
            lambda data=data: experiment.agent(threads=1).fit(data),  # type: ignore[misc]
            "MushroomRL",
            peer,
        )
    agent = experiment.agent().fit(data)
    batch = best_times(lambda: agent.predict(data.observations))[0]
    yield Row("`predict`, each of 79,000", duration(batch / len(data)))

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numba
import numpy as np
import pettingzoo
from scipy import sparse

import lspi
from benchmarks.timing import Row, best_times, duration, in_cartpoles, versus
from lspi._utils.arrays import FloatArray
from lspi.solvers import solve_matrix_games


def matrix_games() -> Iterator[Row]:
    """Matrix games.

    Time for a batch of games with standard normal payoffs. Ours includes the input check and each
    answer's certificate. The peer is QuantEcon's `minmax`, called in a compiled loop.
    """
    from quantecon.optimize import minmax

    @numba.njit
    def peer(games: FloatArray) -> FloatArray:
        values = np.empty(len(games))
        for g in range(len(games)):
            values[g] = minmax(games[g])[0]
        return values

    for size, total in ((2, 100_000), (5, 100_000), (5, 100), (20, 2000), (100, 20)):
        games = np.random.default_rng(0).normal(size=(total, size, size))
        np.testing.assert_allclose(solve_matrix_games(games).values, peer(games), atol=1e-4)
        ours = partial(solve_matrix_games, games)
        yield versus(f"{total:,} games of {size}×{size}", ours, "QuantEcon", partial(peer, games))


def _chain_row(label: str, transitions: Any, rewards: FloatArray) -> Row:
    from quantecon.markov import DiscreteDP

    model = lspi.Model.from_arrays(transitions, rewards, gamma=0.99)
    truth = lspi.solve(model).values
    states, actions = np.divmod(np.arange(rewards.size), 2)
    problem = DiscreteDP(rewards.ravel(), sparse.csr_matrix(transitions), 0.99, states, actions)
    options = {"epsilon": 2e-6, "max_iter": 5000}
    peers = {f"mpi, k = {k}": partial(problem.solve, "mpi", k=k, **options) for k in (20, 100)} | {
        "pi": partial(problem.solve, "pi", max_iter=30),
        "vi": partial(problem.solve, "vi", **options),
    }
    peers = {name: peer for name, peer in peers.items() if abs(peer().v - truth).max() <= 1e-6}
    ours = partial(lspi.solve, model, tol=1e-6 / abs(truth).max())
    np.testing.assert_allclose(ours().values, truth, atol=1e-6, rtol=0)
    own, *others = best_times(ours, *peers.values(), budget=0)
    other, name = min(zip(others, peers, strict=True))
    return Row(
        label, duration(own), f"QuantEcon ({name}): {duration(other)}", f"{other / own:.3g}×"
    )


def planners() -> Iterator[Row]:
    """Exact planners.

    A sparse chain of 100,000 states with γ = 0.99, solved to 1e-6 in every state by our default
    method. The peer is whichever of QuantEcon's methods reaches that accuracy fastest. We
    solve a model whose states lead to near neighbours as a banded system, and first renumber
    them if that is needed.
    """
    size = 100_000
    env = gym.make("LSPI/ChainWalk-v0", n_states=size, rewarded=[size // 5, 4 * size // 5])
    tables = lspi.Model.of(env).tables
    yield _chain_row("Two rewarded states", tables.transitions, tables.rewards)
    rewards = np.random.default_rng(0).random((size, 2))
    yield _chain_row("Random rewards", tables.transitions, rewards)
    order = np.random.default_rng(0).permutation(size)
    shuffled = tables.transitions[(2 * order[:, None] + [0, 1]).ravel()][:, order]
    yield _chain_row("The same, states shuffled", shuffled, rewards)


def parallel_stepper(env: Any, steps: int = 20_000) -> Any:
    rng = np.random.default_rng(0)
    sizes = {agent: env.action_space(agent).n for agent in env.possible_agents}
    actions = [{agent: int(rng.integers(n)) for agent, n in sizes.items()} for _ in range(steps)]
    env.reset(seed=0)

    def run() -> None:
        for joint in actions:
            env.step(joint)
            if not env.agents:
                env.reset()

    return run


def two_player_games() -> Iterator[Row]:
    """Soccer and flow control.

    Env rows are times per step. Fits include the features, and use two threads.
    """
    for env_id in ("LSPI/Soccer-v0", "LSPI/FlowControl-v0"):
        env = pettingzoo.make("parallel", env_id)
        yield in_cartpoles(f"{env_id}, `step`", parallel_stepper(env), 20_000)
        for episodes in (500, 5000):
            collect = partial(lspi.collect, env_id, episodes=episodes, seed=0)
            yield in_cartpoles(f"{env_id}, `collect` {episodes:,} games", collect, len(collect()))
    experiment = lspi.recipe("LSPI/Soccer-v0", rows=8, columns=8)
    for samples in (40_000, 400_000, 4_000_000):
        fit = partial(experiment.agent(threads=2).fit, experiment.collect(steps=samples, seed=0))
        seconds = best_times(fit, budget=0)[0]
        label = f"8×8 soccer, 1,400 features, {samples:,} samples"
        yield Row(f"{label}, {fit().report_.iterations} iterations", duration(seconds))

import ast
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import numba
import numpy as np
import pytest
from pytest import approx

import lspi
from lspi._utils.threads import interruptible, workers
from lspi.envs.uniforms import stream_of, uniform
from lspi.solvers.linear import DenseSolver


def test_a_long_call_gives_its_result_or_its_error():
    assert interruptible(1e12, threading.get_ident) != threading.get_ident()
    assert interruptible(1, threading.get_ident) == threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        interruptible(1e12, divmod, 1, 0)


def test_an_interrupted_pool_does_not_wait_for_a_long_call():
    started, released, outcomes = threading.Event(), threading.Event(), []

    def long_call():
        started.set()
        released.wait(60)

    def task(_):
        try:
            outcomes.append(interruptible(1e12, long_call))
        except CancelledError:
            outcomes.append("left")

    with pytest.raises(KeyboardInterrupt), workers(2, 2) as run:
        run(task, [0])
        started.wait(60)
        raise KeyboardInterrupt
    released.set()
    assert outcomes == ["left"]


def test_a_wide_basis_loses_only_its_dependent_features():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1500, 1000)) @ rng.normal(size=(1000, 1100))
    values = features @ rng.normal(size=1100)
    solver = DenseSolver((features.T @ features)[None])
    assert len(solver.kept) == 1000
    assert features @ solver.regress(features.T @ values) == approx(values, abs=1e-4)


def test_a_kernel_draws_what_its_generator_would():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    draw = numba.njit(lambda stream: uniform(stream))
    assert [draw(stream_of(rng)), rng.random(), draw(stream_of(rng))] == twin.random(3).tolist()


def test_no_kernel_returns_an_array_in_a_tuple():
    """Ctrl-C while Numba builds such a tuple gives a SystemError, or a crash."""
    returned = {
        ast.unparse(node.returns)
        for path in Path(lspi.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and {"kernel", "vectorised"} & set(map(ast.unparse, node.decorator_list))
    }
    arrays = {"Array", "BoolArray", "FloatArray", "IntArray"}
    numbers = {"None", "bool", "float", "int", "tuple"}
    assert arrays & returned
    for annotation in returned - arrays:
        names = {each.id for each in ast.walk(ast.parse(annotation)) if isinstance(each, ast.Name)}
        assert names <= numbers, annotation

"""Files of format 1, in which an agent held its basis, weights and task itself.

Every other type is stored as it was. An agent keeps its answers: what had no data stays worth 0.
"""

from typing import Any

import numpy as np

from lspi.storage.registry import build

_SELECTORS = {
    **dict.fromkeys(
        ["LSPI", "QLearning", "SARSA", "LinearPolicy", "CBMPI", "PolicySearch", "LambdaPI"],
        "greedy",
    ),
    **dict.fromkeys(["MinimaxLSPI", "MinimaxQ"], "minimax"),
    **dict.fromkeys(
        ["TeamLSPI", "TeamQLearning", "DistributedReward", "DistributedValue", "ApproximateLP"],
        "team_greedy",
    ),
    **dict.fromkeys(["TD", "LSTD", "RecursiveLSTD"], "none"),
    "TeamMinimaxLSPI": "team_minimax",
    "PolicyGradient": "softmax",
}


def from_format_1(name: str, saved: Any) -> Any:
    """The present content of a type of that name, from what format 1 stored."""
    if name in ("TetrisBasis", "TetrisBoardBasis") and saved["height"] > 10:
        return saved | {"headroom": saved["height"]}  # Its weights were fitted to all the room.
    if name not in (*_SELECTORS, "FQI", "RCPI"):
        return saved
    task = dict(saved["task"])
    settings = saved.get("settings") or {
        "env": None,
        "features": saved["basis"],
        "weights": saved["weights"],
    }
    results = {"gamma_": task.pop("gamma")}
    results["policy_"] = _policy(name, saved, build("Schema", task), settings.get("seed"))
    if saved.get("report") is not None:
        results["report_"] = saved["report"]
    if name.endswith("LSPI"):
        results["reference_"] = saved["reference"]
    return {
        "settings": settings,
        "results": results | ({"search_": None} if name == "LSPI" else {}),
    }


def _support(touched: Any, action_weights: Any) -> Any:
    return build(
        "Support", {"touched": touched, "action_weights": action_weights, "unknown_value": 0.0}
    )


def _policy(name: str, saved: Any, schema: Any, seed: int | None) -> Any:
    if name == "RCPI":
        return build("MixturePolicy", {"schema": schema, "players": saved["players"], "seed": seed})
    if name == "FQI" and not isinstance(saved["fitted"], tuple):
        return saved["fitted"].policy_
    selector = _SELECTORS.get(name, "greedy")
    if name == "FQI":
        standardiser, models = saved["fitted"]
        support = _support(None, np.array([1.0 * (model is not None) for model in models]))
        q = build(
            "RegressorQ",
            {"schema": schema, "standardiser": standardiser, "models": models, "support": support},
        )
    else:
        linear = {key: saved.get(key) for key in ("basis", "weights", "probe", "probe_values")}
        linear["schema"] = schema.opposed() if selector.endswith("minimax") else schema
        q = build("LinearQ", linear | {"support": _support(saved.get("touched"), None)})
    return build("QPolicy", {"q": q, "selector": selector, "seed": seed})

"""What a saved object answers, through documented names alone.

`format_1/` holds files that release 0.1.0 wrote, and in `answers.json` what this function gave for
each of them there.
"""

import numpy as np

import lspi

FUNCTIONS = {
    "LSPI-function": np.tanh,
    "LSPI-pairs": lambda x: np.tanh(x)[:, :1, None] * [[1], [2], [4]],
}
"""The user's code that two of the files need again."""


def features_for(name):
    if name == "LSPI-pairs":
        return lspi.features.StateActionFeatures(FUNCTIONS[name])
    return FUNCTIONS.get(name)


def _strategy(agent, seen, side):
    found = agent.strategy(seen, side)
    return [*found.values()] if isinstance(found, dict) else [found]


def answers(saved, seen, masks):
    kind = type(saved).__name__
    if kind == "Dataset":
        found = {name: values.tolist() for name, values in saved.columns.items()}
        keys = ("agents", "maximisers", "action_names", "observation_columns", "gamma", "env_id")
        found |= {key: saved.metadata[key] for key in keys if key in saved.metadata}
        return found | {"spaces": f"{saved.observation_space} {saved.action_space}"}
    found = {"kind": kind, "gamma": saved.gamma_}
    if kind != "LinearPolicy":
        found["report"] = str(saved.report_)
        found["history"] = len(saved.report_.history)
    if kind in ("TD", "LSTD", "RecursiveLSTD"):
        found["values"] = saved.values(seen)
    elif "Minimax" in kind or kind == "GamePlan":
        for side in ("max", "min"):
            found[side] = np.concatenate([part.ravel() for part in _strategy(saved, seen, side)])
    elif kind == "PolicyGradient":
        found["strategy"] = saved.strategy(seen)
    else:
        found["actions"] = saved.predict(seen, action_masks=masks)[0]
    if kind not in ("RCPI", "CBMPI", "LinearPolicy", "PolicySearch", "PolicyGradient", "LambdaPI"):
        is_large = kind == "TeamLSPI" and len(found["actions"][0]) > 2
        found["q"] = saved.q_values(seen, found["actions"]) if is_large else saved.q_values(seen)
    if hasattr(saved, "weights_"):
        found["weights"] = saved.weights_[:200]
    if hasattr(saved, "at_iteration"):
        found["first weights"] = saved.at_iteration(1).weights_[:200]
    if getattr(saved, "average_reward", False):
        found["gain"] = saved.gain_
    return {key: np.asarray(value).tolist() for key, value in found.items()}

"""Minari's datasets, in which an episode of T steps has T + 1 observations."""

import shutil
import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi.data.exchange.steps import in_runs
from lspi.data.spaces import as_batch, flatten_rows
from lspi.data.transitions import Fields, Transitions


def _minari() -> Any:
    try:
        import minari
    except ImportError as error:
        raise ImportError("this needs Minari: install the 'minari' extra") from error
    return minari


def from_minari(source: Any) -> Fields:
    source = _minari().load_dataset(source) if isinstance(source, str) else source
    observation_space, action_space = source.observation_space, source.action_space
    parts: list[dict[str, Any]] = []
    for episode in source.iterate_episodes():
        seen, steps = flatten_rows(observation_space, episode.observations), len(episode.rewards)
        if len(seen) != steps + 1:
            raise ValueError(
                f"episode {episode.id} has {len(seen)} observations for {steps} actions; it needs "
                "one more, the last"
            )
        masks = (episode.infos or {}).get("action_mask")
        parts.append(
            {
                "observations": seen[:-1],
                "actions": flatten_rows(action_space, episode.actions),
                "rewards": episode.rewards,
                "next_observations": seen[1:],
                "terminated": episode.terminations,
                "truncated": episode.truncations,
                "episode_ids": np.full(steps, len(parts)),
            }
            | (
                {}
                if masks is None
                else {"action_masks": masks[:-1], "next_action_masks": masks[1:]}
            )
        )
    if not parts:
        raise ValueError("the Minari dataset is empty")
    columns: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    spec = getattr(source, "env_spec", None)
    return columns | {
        "observation_space": observation_space,
        "action_space": action_space,
        "metadata": {} if spec is None else {"minari_env_id": spec.id},
    }


def to_minari(dataset: Transitions, dataset_id: str, **details: Any) -> Any:
    minari = _minari()
    if dataset.weights is not None and np.ptp(dataset.weights):
        raise ValueError("Minari has no sample weights: drop them with replace(weights=None)")
    seen = dataset.observations
    space = dataset.observation_space or spaces.Box(-np.inf, np.inf, seen.shape[1:], np.float64)
    data, last = in_runs(dataset)  # Minari stores each observation once.
    buffers = []
    for rows in np.split(np.arange(len(data)), np.flatnonzero(last[:-1]) + 1):
        part = data[rows[0] : rows[-1] + 1]
        truncations = part.truncated.copy()
        truncations[-1] |= not part.terminated[-1]
        infos = {}
        if part.next_action_masks is not None:
            first = (
                part.next_action_masks[:1] | True
                if part.action_masks is None
                else part.action_masks[:1]
            )
            infos["action_mask"] = np.vstack([first, part.next_action_masks]).astype(np.int8)
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=as_batch(
                    space, np.concatenate([part.observations[:1], part.next_observations])
                ),
                actions=as_batch(data.action_space, part.actions),
                rewards=part.rewards,
                terminations=part.terminated,
                truncations=truncations,
                infos=infos,
            )
        )
    folder = minari.storage.get_dataset_path(dataset_id)
    is_new = not folder.exists()
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of unset authors.
            return minari.create_dataset_from_buffers(
                dataset_id,
                buffers,
                observation_space=space,
                action_space=data.action_space,
                jpeg_encoding=False,  # Its default would alter images.
                **details,
            )
    except BaseException:
        if is_new:  # What is left would block the id.
            shutil.rmtree(folder, ignore_errors=True)
        raise

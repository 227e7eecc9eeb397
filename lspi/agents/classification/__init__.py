"""Policy iteration by rollouts and classification.

- `states` draws the states to roll out from;
- `examples` turns noisy returns into labels;
- `classifiers` turns labels into scores for each action;
- `agent` holds what RCPI and CBMPI share.
"""

"""Playing policies: collecting, evaluating and rolling out."""

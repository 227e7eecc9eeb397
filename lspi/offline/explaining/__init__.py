"""What a policy does on a log, in terms that a person can check."""

"""The domains: compiled rules, their Gymnasium and PettingZoo adapters, and drawing."""

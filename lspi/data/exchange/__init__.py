"""Other people's data: tables, D4RL-style arrays, Minari and SB3 buffers."""

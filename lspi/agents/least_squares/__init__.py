"""The one LSPI.

With A = Φᵀ(Φ − γΦ′) and b = Φᵀr, a policy's weights solve A w = b. Only C = γΦᵀΦ′ depends on the
policy, through the expected next features Φ′. All of these are sums over samples:

- `layouts` say how weights and features make Q-values;
- `shards` hold the features of a part of the data, and give that part's sums;
- `problem` adds the shards up and solves;
- `iteration` is the loop, and `agent` the class around it.
"""

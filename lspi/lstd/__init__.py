"""The one LSPI. `reference` is the textbook form, and the rest computes the same, fast.

With A = Φᵀ(Φ − γΦ′) and b = Φᵀr, a policy's weights solve A w = b. Only C = γΦᵀΦ′ depends on the
policy, through the expected next features Φ′. All of these are sums over samples:

- `shards` hold the features of a part of the data, and give that part's sums;
- `stores` keep the shards in memory, on disk or on a cluster;
- `problem` adds the shards up and solves;
- `iteration` is the loop.
"""

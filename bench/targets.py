"""The most queries that a certified answer to each case may take, as a median of 5 seeds.

Each is a quarter over the usual count, since another JAX may round, and so search, differently.
"""

QUERY_CEILINGS = {
    "noisy-parity": 8.75e5,
    "mixture-dense": 5.4e5,
    "mixture-degree-4": 4.1e5,
    "bent": 6.6e5,
    "needle": 3.6e4,
    "tree": 5.4e5,
    "majority": 1.55e5,
    "tribes": 4.9e5,
}

# An accelerator's rounds are larger, which tells only on the shortest search.
ACCELERATOR_QUERY_CEILINGS = QUERY_CEILINGS | {"needle": 1.64e5}


# For the dense cases, in units of 1/θ².
DENSE_TARGETS = {
    "speck32-4": 1200,
    "speck32-5": 1200,
    "simon32-7": 1200,
    "speck64-4": 1400,
    "xor-puf": 1700,
    "network": 750,
}

# The queries that sparse-transform takes, within which a search should miss nothing.
PEER_BUDGETS = {
    "noisy-parity": 3_158_016,
    "mixture-dense": 1_585_152,
    "mixture-degree-4": 344_064,
    "bent": 1_597_440,
    "needle": 49_920,
    "majority": 156_672,
    "tribes": 125_952,
}

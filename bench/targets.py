"""The most queries that a certified answer to each case may take, as a median of 5 seeds."""

QUERY_CEILINGS = {
    "noisy-parity": 2.5e6,
    "mixture-dense": 1.5e6,
    "mixture-degree-4": 2.5e6,
    "bent": 4.5e6,
    "needle": 2e6,
    "tree": 2.5e6,
    "majority": 5e5,
    "tribes": 1.5e6,
}

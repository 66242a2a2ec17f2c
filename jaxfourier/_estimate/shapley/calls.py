"""`shapley_values` and `interactions`: checking the budget, querying f and making the result."""

import itertools
import math

import numpy as np

from jaxfourier._adapters.targets import Function, as_target
from jaxfourier._certify import audit
from jaxfourier._core import blas, checks, display, interaction_indices
from jaxfourier._core.estimates import Estimates, index_title, variable_names
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.space import require_fair
from jaxfourier._estimate import estimators
from jaxfourier._host import repeats
from jaxfourier._host.target import HostTarget
from jaxfourier._kernels import bits
from jaxfourier._query.driver import driver_without_pure_form
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.on_host import OnHost
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect

_DELTA = 0.05  # the chance that an interval misses, to which `posterior`'s quantiles are set
_MOST_PLAYERS = 4096  # the regression's time is cubic in the players
_MOST_CELLS = 2**27  # queries times players: the regression holds a few arrays of half this size
# Limits above order 1.
_MOST_SUBSETS = 2**18  # each has a value, an interval and a name
_MOST_WORK = 2**30  # queries times subsets, to which the time is proportional
_MOST_QUERIES = 2**20  # a fit to this many takes 6 GB
_CHECK_SHARE = 1 / 50  # share of the budget beyond 2n that checks that f repeats itself
_RECHECKED = 1 / 8  # share of a cached truth table that is queried again, to audit the cache
# The result's `reason`.
_ESTIMATED = "the bounds are 95% intervals, each on its own"
_FLAT = "every answer was the same, so the bounds assume a range of its size, or of 1 for 0"
_EXACT = "every coalition was asked, so the values are exact"


@driver_without_pure_form()
def shapley_values(
    f: Function, n: int | None = None, *, budget: int, key: Key, progress: bool = True
) -> Estimates | Outputs[Estimates]:
    """Estimate the Shapley values of the game in which x_i = -1 means that player i is present.

    They add up to v(all) - v(none), and `baseline` is v(none). `lower` and `upper` are 95%
    intervals, which have no width only if every coalition was queried, as at a budget of 2^n. They
    allow for unqueried coalitions whose payoffs lie within the range of the rest. The values of an
    additive game are exact from 2n queries, which is the least.

    It is `interactions` of order 1. Coalitions are queried with their complements, none twice, and
    a Gaussian process with a few sparse terms is fitted to them, on the host. For each output that
    takes about a second at a budget of 2000.

    Args:
        f: Any target that is not random, such as one from `from_masking`, or a shapiq `Game`.
            Those two count True as a payoff of 1. From any other, it is the logical -1.
        n: The number of players, if f does not know it.
        budget: The most queries to make, the few that check that f repeats itself included. At
            2^n, answers from a cache are audited on top of it, and `reason` says how far.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_masking(lambda rows: rows.sum(axis=1) ** 2, x=[1] * 19 + [5], baseline=0)
        >>> found = jf.shapley_values(f, budget=200, key=0)
        >>> found.values[-2:].round(6).tolist(), found.baseline
        ([24.0, 120.0], 0.0)
    """
    return _explain("shapley_values", f, n, "shapley", 1, budget, key, progress)


@driver_without_pure_form()
def interactions(
    f: Function,
    n: int | None = None,
    *,
    index: str = "k-shapley",
    order: int = 2,
    budget: int,
    key: Key,
    progress: bool = True,
) -> Estimates | Outputs[Estimates]:
    """Estimate an interaction index for every set of 1 to `order` players, from one set of queries.

    The game, the intervals and the budget are as in `shapley_values`. The result lists the sets in
    `subsets`, by size and then by player. For "k-shapley", "shapley-taylor" and "faith-shapley" the
    values add up to v(all) - v(none). With a budget of 2^n they are exact.

    The time grows with the budget times the sets: about two seconds for the pairs of 40 players at
    a budget of 2000. Over 2^18 sets, 2^20 queries short of 2^n, or 2^30 in that product, are
    refused before any query.

    Args:
        f: Any target that `shapley_values` takes.
        n: The number of players, if f does not know it.
        index: One that `Spectrum.interactions` takes: "k-shapley", "shapley", "shapley-taylor",
            "faith-shapley", "banzhaf", "faith-banzhaf" or "moebius", or shapiq's name for it.
        order: The size of the largest sets.
        budget: The most queries to make.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_masking(lambda r: r[:, 0] + r[:, 1] * r[:, 2], x=[1, 2, 3], baseline=0)
        >>> found = jf.interactions(f, budget=8, key=0)
        >>> {subset: v for subset, v in zip(found.subsets, found.values.tolist()) if v}
        {(0,): 1.0, (1, 2): 6.0}
    """
    order = checks.integer("order", order, 1)
    return _explain(
        "interactions",
        f,
        n,
        interaction_indices.canonical_name(index),
        order,
        budget,
        key,
        progress,
    )


def _explain(
    caller: str,
    f: Function,
    n: int | None,
    name: str,
    order: int,
    budget: int,
    key: Key,
    progress: bool,
) -> Estimates | Outputs[Estimates]:
    """Both public functions. A budget that covers all coalitions gives exact values."""
    from jaxfourier._estimate.shapley import design, index, posterior  # SciPy is slow to import

    f, budget = as_target(f), checks.integer("budget", budget, 1)
    n = getattr(f, "n", None) if n is None else n
    if n is None and not (n := len(getattr(f, "names", None) or ())):
        raise ValueError("this target does not know its number of players; pass n")
    n = require_fair(n, caller, "use influences, or the weights() of a spectrum")
    order = min(order, checks.integer("n", n, 1))
    _check_subsets(n, order)
    name = "shapley" if order == 1 and interaction_indices.efficient_order(name, order) else name
    with Oracle(f, n, Ledger(budget=budget, progress=progress), key=key) as oracle:
        if oracle.is_random:
            raise ValueError(
                f"{caller} needs one value for each coalition; average f over a sample "
                "that is drawn once, outside it"
            )
        players = np.setdiff1d(np.arange(oracle.n), f.idle if isinstance(f, HostTarget) else ())
        active_index, reason = index.Index(name, order, len(players)), _ESTIMATED
        if budget >= 2 ** len(players):
            _check_table(len(players))
            payoffs, reason = _query_all(oracle, _all_coalitions(players, oracle.n))
            coalition_sizes: np.ndarray = np.bitwise_count(np.arange(payoffs.shape[1]))
            fits = [
                posterior.Values(index.of_table(active_index, row), np.zeros(1)) for row in payoffs
            ]
        else:
            count = _pair_count(
                len(players), len(active_index.sizes), budget, oracle.source.runs_python
            )
            rng = Stream.of(key).child("pairs").generator()
            with blas.one_thread():
                chosen = design.choose(active_index, count, rng)
            present = np.zeros((2, count, oracle.n), bool)
            present[:, :, players] = chosen.pairs, ~chosen.pairs
            coalition_sizes = present.sum(axis=2).reshape(-1)
            oracle.ledger.expect(budget)
            payoffs = _query(oracle, bits.pack_masks(present.reshape(2 * count, -1)))
            with blas.one_thread():
                fits = [
                    posterior.of_pairs(active_index, chosen, row.reshape(2, count))
                    for row in payoffs
                ]
    sizes, names = range(1, order + 1), variable_names(oracle.names, oracle.n)
    subsets = tuple(s for size in sizes for s in itertools.combinations(range(oracle.n), size))
    distinct_names = display.distinct(names)
    labels = names + tuple(
        " & ".join(distinct_names[i] for i in subset) for subset in subsets[oracle.n :]
    )
    # Idle players, who never change f, were left out of the fit. A set with one has the index 0.
    is_active = np.fromiter(map(set(players.tolist()).issuperset, subsets), bool)

    def estimates(fit: posterior.Values, row: np.ndarray) -> Estimates:
        values, margins = np.zeros((2, len(subsets)))
        values[is_active], margins[is_active] = fit
        return Estimates(
            values=values,
            lower=values - margins,
            upper=values + margins,
            standard_errors=margins / posterior.NORMAL_QUANTILE,
            names=labels,
            title=index_title(name, order),
            outcome=Outcome.UNTESTED,
            queries=oracle.ledger.queries,
            reason=_FLAT if margins.any() and not np.ptp(row) else reason,
            delta=_DELTA,
            baseline=float(row[0]),
            subsets=subsets,
            index=name,
            constant=index.of_empty_set(active_index, coalition_sizes, row),
        )

    return collect(oracle, map(estimates, fits, payoffs))


def _query(oracle: Oracle, points: np.ndarray) -> np.ndarray:
    """f at these packed points: [outputs, points].

    No query goes to padding or to counting the outputs, since the budget is exact. So a last,
    shorter chunk may compile f a second time.
    """
    oracle.ledger.require(len(points))
    chunk = len(points) if oracle.on_host else oracle.sizing.chunk(math.inf)
    parts = [part for part in np.split(points, [len(points) // chunk * chunk]) if len(part)]
    values = np.concatenate([oracle.ask(part, min(chunk, len(part))) for part in parts], axis=1)
    return values.reshape(len(oracle.outputs), -1)


def _query_all(oracle: Oracle, coalitions: np.ndarray) -> tuple[np.ndarray, str]:
    """The payoff of every coalition, and the result's `reason`.

    Answers from a cache may be stale, so a sample of them is audited, on top of the budget.
    """
    payoffs, source, count = _query(oracle, coalitions), oracle.source, len(coalitions)
    if not isinstance(source, OnHost) or not source.cached:
        return payoffs, _EXACT
    points = int(min(count, audit.DEFAULT_POINTS, max(repeats.FIRST_POINTS, _RECHECKED * count)))
    if audit.cache_is_inexact(source, source.audit_uncharged(points), payoffs):
        return source.ask_uncharged(coalitions), _EXACT
    if points == count:
        return payoffs, _EXACT
    return payoffs, (
        f"{source.cached:,} of the {count:,} coalitions came from the cache. f repeated {points:,} "
        f"answers drawn at random, so under {repeats.share_for(points, audit.DEFAULT_DELTA):.1%} "
        f"of them are stale, with probability {1 - audit.DEFAULT_DELTA:g}"
    )


def _check_subsets(n: int, order: int) -> None:
    def fits(players: int, order: int) -> bool:
        counts = itertools.accumulate(math.comb(players, size) for size in range(1, order + 1))
        return all(count <= _MOST_SUBSETS for count in counts)

    if order > 1 and not fits(n, order):
        lower = next(size for size in itertools.count(1) if not fits(n, size + 1))
        fewer = next(players for players in itertools.count(1) if not fits(players + 1, order))
        raise ValueError(
            f"{n:,} players have over {_MOST_SUBSETS:,} subsets up to order {order}; use "
            f"order={lower}, or join them into at most {fewer} with from_masking(..., groups=...)"
        )


def _check_table(players: int) -> None:
    if players > estimators.MAX_CUBE_VARIABLES:
        raise ValueError(
            f"exact values of {players} players need a table past the limit of "
            f"2^{estimators.MAX_CUBE_VARIABLES} coalitions; use a budget of at most "
            f"{_MOST_CELLS // players:,}"
        )


def _all_coalitions(players: np.ndarray, n: int) -> np.ndarray:
    """Every coalition of these players, packed, in the order of a truth table."""
    empty = np.zeros(bits.word_count(n), np.uint32)
    return bits.subspace(empty, bits.pack_subsets(players[:, None].tolist(), n))


def _pair_count(players: int, subsets: int, budget: int, is_checked: bool) -> int:
    """The number of pairs to query, or an error if the budget is too small or too large.

    If `is_checked`, some queries are reserved for the check that f repeats itself.
    """
    if players > _MOST_PLAYERS:
        raise ValueError(
            f"{players:,} players are over the limit of {_MOST_PLAYERS:,}; join them with "
            "from_masking(..., groups=...)"
        )
    if budget < (least := min(2 * players, 2**players)):
        raise ValueError(
            f"budget={budget} is too small for {players} players; use at least {least}"
        )
    most = (
        _MOST_CELLS // players if subsets == players else min(_MOST_WORK // subsets, _MOST_QUERIES)
    )
    if budget > most:
        exact = f", or 2^{players} for exact values" * (players <= estimators.MAX_CUBE_VARIABLES)
        raise ValueError(
            f"budget={budget:,} is too large to fit {subsets:,} values; use at most {most:,}{exact}"
        )
    wanted = math.ceil(_CHECK_SHARE * (budget - 2 * players))
    check = int(min(wanted, repeats.FIRST_POINTS, repeats.CHECK_SHARE * budget))
    return (budget - is_checked * check) // 2

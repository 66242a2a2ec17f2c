"""The sparse terms of a model: characters, and conjunctions such as the leaves of a tree.

Terms are int8[terms, n], with 0 for a player that a term ignores. A character has IN_CHARACTER for
each of its players. A conjunction has -1 for a player who must be present and +1 for one who must
be absent; its payoff is 1 where all of that holds, and 0 elsewhere.
"""

import dataclasses
import functools
import itertools
import math

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block, Weights

IN_CHARACTER = 2
# Limits on the work of a search: the players tried in characters, the known terms that are
# extended, and the steps of the beam search.
_PLAYERS, _PARENTS, _STEPS = 32, 96, 2
_SMALL = 4  # a character of up to this degree suggests trying the conjunctions of its players
_SPLITS = 2**29  # limits the players tried in conjunctions: points times their number squared
# A term's penalty is this times the log of the prior odds against it. A Bayes factor would give 2,
# which rejects too many real terms.
_PENALTY = 1.75


def values(terms: np.ndarray, x: np.ndarray) -> np.ndarray:
    """float32[points, terms]: each term's payoff at each row of x."""
    used = terms.any(axis=0)
    signs = np.sign(terms[:, used]).astype(np.float32)
    matches = x[:, used].astype(np.float32) @ signs.T
    misses = (np.count_nonzero(terms, axis=1).astype(np.float32) - matches).astype(np.int16)
    # Each mismatch adds 2 to `misses`. For a character, bit 1 is thus the parity of those present.
    return np.where(_is_character(terms), 1 - (misses & 2), misses == 0).astype(np.float32)


def indices(terms: np.ndarray, block: Block) -> np.ndarray:
    """[terms, subsets]: each term's index, which is 0 unless it has all the subset's players."""
    held = block.inside((terms != 0).astype(np.int8)) == block.weights.size
    term, subset = np.nonzero(held)
    inside = terms[term[:, None], block.subsets[subset]]
    rest = [(terms == k).sum(1)[term] - (inside == k).sum(1) for k in (-1, 1, IN_CHARACTER)]
    kinds, kind = np.unique(np.array(rest), axis=1, return_inverse=True)
    means = np.array([_outside_subset(block.weights, *each) for each in kinds.T.tolist()])
    found = np.zeros(held.shape)
    found[held] = means[kind.reshape(-1)] * (inside / 2).prod(axis=1)
    return found


@functools.lru_cache(4096)
def _outside_subset(weights: Weights, present: int, absent: int, in_character: int) -> float:
    """A term's index, up to its factors inside the subset.

    The arguments count its players outside the subset, by kind. Their factors are expanded into
    characters, whose index depends only on their degree.
    """
    signs = np.repeat([-1, 1], [present, absent])
    by_degree = functools.reduce(np.convolve, np.c_[0 * signs + 1, signs] / 2, np.ones(1))
    return by_degree @ weights.characters[in_character:][: len(by_degree)]


def penalties(terms: np.ndarray, relevances: np.ndarray) -> np.ndarray:
    """The squared z-score that each term needs: more for many players, or for irrelevant ones."""
    log_odds = -((terms != 0) @ np.log(relevances)) - special.gammaln(
        np.count_nonzero(terms, axis=1) + 1
    )
    return _PENALTY * np.maximum(log_odds, 1)


@dataclasses.dataclass(frozen=True)
class Search:
    """Proposes about `count` new terms of each kind.

    Terms are scored by the log likelihood's `gradient` and `curvature` in the payoff at each point.
    """

    known: np.ndarray  # the model's terms, largest first
    x: np.ndarray  # [points, n]
    relevances: np.ndarray  # [n]; the most relevant players are tried
    count: int

    def characters(self, gradient: np.ndarray) -> np.ndarray:
        """The best characters that differ in two players from a known one, an x_i or χ_∅."""
        singles = IN_CHARACTER * self._singles(_PLAYERS)
        known = self.known[_is_character(self.known)][:_PARENTS]
        parents = np.r_[singles, known, 0 * singles[:1]]
        first, second = np.triu_indices(len(singles), 1)
        signs, weighted = values(singles, self.x), values(parents, self.x).T * np.float32(gradient)
        scores = np.abs(weighted @ (signs[:, first] * signs[:, second]))
        # A triple comes up once for each of its members.
        parent, toggle = np.divmod(_best(scores, 3 * self.count), len(first))
        found = parents[parent] ^ singles[first[toggle]] ^ singles[second[toggle]]
        return _new(found, self.known)[: self.count]

    def conjunctions(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """The `_relatives`, and the best of a beam search that splits leaves as boosting does."""
        singles, known = self._singles(math.isqrt(_SPLITS // len(self.x))), self.known
        literals, relatives = np.r_[singles, -singles], self._relatives()
        parents = np.r_[literals, known[~_is_character(known)][:_PARENTS], relatives]
        found, holds = [relatives], values(literals, self.x)
        slopes = np.hstack([holds * np.float32(each)[:, None] for each in (gradient, curvature)])
        for _ in range(_STEPS):
            first, second = np.split(values(parents, self.x).T @ slopes, 2, axis=1)
            is_split = (second > 0) & np.tile(parents[:, singles.argmax(axis=1)] == 0, 2)
            gains = np.divide(first**2, second, out=np.zeros_like(first), where=is_split)
            parent, literal = np.divmod(_best(gains, 2 * self.count), len(literals))
            children = (parents[parent] + literals[literal])[is_split[parent, literal]]
            parents = _new(children, np.concatenate([known, *found]))[: self.count // _STEPS]
            found.append(parents)
        return np.concatenate(found)

    def _relatives(self) -> np.ndarray:
        """Known conjunctions less one player, and conjunctions of a small character's players."""
        is_character = _is_character(self.known)
        conjunctions, characters = self.known[~is_character][:_PARENTS], self.known[is_character]
        term, player = np.nonzero(conjunctions)
        shorter = conjunctions[term] * (player[:, None] != np.arange(len(self.relevances)))
        small = characters[np.count_nonzero(characters, axis=1) <= _SMALL][: _PARENTS // _SMALL]
        kinds = shorter, np.concatenate([small[:0], *map(_leaves, small)])
        found = [_new(kind, self.known)[: self.count // 2] for kind in kinds]
        return _new(np.concatenate(found), self.known)

    def _singles(self, most: int) -> np.ndarray:
        """int8[most, n]: a one-hot row for each of the most relevant players."""
        players = np.argsort(-self.relevances)[:most]
        return (players[:, None] == np.arange(len(self.relevances))).astype(np.int8)


def _leaves(character: np.ndarray) -> np.ndarray:
    """Every conjunction of exactly this character's players."""
    signs = ([-1, 1] if each else [0] for each in character)
    return np.array(list(itertools.product(*signs)), np.int8)


def _is_character(terms: np.ndarray) -> np.ndarray:
    return (terms == IN_CHARACTER).any(axis=1)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The flat positions of the `count` highest scores, highest first."""
    losses = -scores.reshape(-1)
    some = np.argpartition(losses, count)[:count] if count < len(losses) else np.arange(len(losses))
    return some[np.argsort(losses[some])]


def _new(found: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The distinct rows of `found`, in order, that are not additive and not in `terms`."""
    listed = np.r_[terms, found[np.count_nonzero(found, axis=1) > 1]]
    # Rows are compared as bytes: `axis=0` would make a field of each player, and is far slower.
    firsts = np.sort(np.unique(listed.view(f"V{listed.shape[1]}"), return_index=True)[1])
    return listed[firsts[firsts >= len(terms)]]

"""The sparse terms of a model: characters, and conjunctions such as the leaves of a tree.

Terms are int8[terms, n]. A character has TOGGLES for its players. A conjunction pays 1 if x has its
entries that are not 0, so -1 is a player who must be present, and +1 one who must be absent.
"""

import dataclasses
import functools
import itertools
import math

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block, Level

TOGGLES = 2
# Limits on the search: the players whom it tries, the terms that it starts from, and its steps.
_PLAYERS, _PARENTS, _STEPS = 32, 96, 2
_SMALL = 4  # players of a character, up to which it may be the trace of a leaf
_SPLITS = 2**29  # points times the square of the players on whom conjunctions are split
_PRICE = 1.75  # times the log of the odds against a term; at 2, too many real ones are passed over


def values(terms: np.ndarray, x: np.ndarray) -> np.ndarray:
    """float32[points, terms]."""
    used = terms.any(axis=0)
    signs = np.sign(terms[:, used]).astype(np.float32)
    matches = x[:, used].astype(np.float32) @ signs.T
    misses = (np.count_nonzero(terms, axis=1).astype(np.float32) - matches).astype(np.int16)
    # A player who is present is 2 off a character's match, and flips its sign.
    return np.where(_is_character(terms), 1 - (misses & 2), misses == 0).astype(np.float32)


def indices(terms: np.ndarray, block: Block) -> np.ndarray:
    """[terms, subsets]. It is 0 unless a term has all the subset's players."""
    held = block.inside((terms != 0).astype(np.int8)) == block.level.size
    term, subset = np.nonzero(held)
    inside = terms[term[:, None], block.subsets[subset]]
    rest = [(terms == k).sum(1)[term] - (inside == k).sum(1) for k in (-1, 1, TOGGLES)]
    kinds, kind = np.unique(np.array(rest), axis=1, return_inverse=True)
    means = np.array([_of_rest(block.level, *each) for each in kinds.T.tolist()])
    found = np.zeros(held.shape)
    found[held] = means[kind.reshape(-1)] * (inside / 2).prod(axis=1)
    return found


@functools.lru_cache(4096)
def _of_rest(level: Level, present: int, absent: int, toggled: int) -> float:
    """The factors outside the subset, expanded into characters by their degree."""
    signs = np.repeat([-1, 1], [present, absent])
    by_degree = functools.reduce(np.convolve, np.c_[0 * signs + 1, signs] / 2, np.ones(1))
    return by_degree @ level.weights[toggled:][: len(by_degree)]


def prices(terms: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The evidence that a term needs: the more there are like it, the more."""
    odds = -((terms != 0) @ np.log(shares)) - special.gammaln(np.count_nonzero(terms, axis=1) + 1)
    return _PRICE * np.maximum(odds, 1)


@dataclasses.dataclass(frozen=True)
class Search:
    """For about `count` new terms of a kind, by the slopes of the likelihood at the points x."""

    known: np.ndarray
    x: np.ndarray
    shares: np.ndarray  # which players to try
    count: int

    def characters(self, gradient: np.ndarray) -> np.ndarray:
        """Each is a known one, a player or the constant, with two players toggled."""
        singles = TOGGLES * self._singles(_PLAYERS)
        known = self.known[_is_character(self.known)][:_PARENTS]
        parents = np.r_[singles, known, 0 * singles[:1]]
        first, second = np.triu_indices(len(singles), 1)
        signs, weighted = values(singles, self.x), values(parents, self.x).T * np.float32(gradient)
        scores = np.abs(weighted @ (signs[:, first] * signs[:, second]))
        # A triple comes up once for each of its members.
        parent, pair = np.divmod(_best(scores, 3 * self.count), len(first))
        found = parents[parent] ^ singles[first[pair]] ^ singles[second[pair]]
        return _new(found, self.known)[: self.count]

    def conjunctions(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """The known terms' relatives, and a beam search that splits leaves as boosting does."""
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
        """The conjunctions less one player, and those on the players of a small character."""
        is_character = _is_character(self.known)
        conjunctions, characters = self.known[~is_character][:_PARENTS], self.known[is_character]
        term, player = np.nonzero(conjunctions)
        shorter = conjunctions[term] * (player[:, None] != np.arange(len(self.shares)))
        small = characters[np.count_nonzero(characters, axis=1) <= _SMALL][: _PARENTS // _SMALL]
        kinds = shorter, np.concatenate([small[:0], *map(_leaves, small)])
        found = [_new(kind, self.known)[: self.count // 2] for kind in kinds]
        return _new(np.concatenate(found), self.known)

    def _singles(self, most: int) -> np.ndarray:
        players = np.argsort(-self.shares)[:most]
        return (players[:, None] == np.arange(len(self.shares))).astype(np.int8)


def _leaves(character: np.ndarray) -> np.ndarray:
    """The conjunctions of all its players."""
    signs = ([-1, 1] if each else [0] for each in character)
    return np.array(list(itertools.product(*signs)), np.int8)


def _is_character(terms: np.ndarray) -> np.ndarray:
    return (terms == TOGGLES).any(axis=1)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The flat places of the highest, in order."""
    losses = -scores.reshape(-1)
    some = np.argpartition(losses, count)[:count] if count < len(losses) else np.arange(len(losses))
    return some[np.argsort(losses[some])]


def _new(found: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """In order, each once, without the known ones and those of one player, which are additive."""
    listed = np.r_[terms, found[np.count_nonzero(found, axis=1) > 1]]
    firsts = np.sort(np.unique(listed.view(f"V{listed.shape[1]}"), return_index=True)[1])
    return listed[firsts[firsts >= len(terms)]]

"""Parsing `groups=`, which says which entries of x belong to each player."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxfourier._adapters.masking.inputs import Inputs
from jaxfourier._core import frames


def owners_of(groups: Any, inputs: Inputs) -> tuple[np.ndarray, Sequence[Any] | None]:
    """Return the player of each flat entry, or -1 if it has none, and the players' names."""
    shape, size = inputs.shape, int(np.prod(inputs.shape))
    if groups is None:
        return np.arange(size), inputs.columns
    if isinstance(groups, str) or not hasattr(groups, "__len__") or not len(groups):
        raise ValueError(f"groups must be a dict, a list of groups, or labels, not {groups!r}")
    is_listed = isinstance(groups, list | tuple) and any(
        isinstance(group, set) or np.ndim(group) for group in groups
    )
    if not isinstance(groups, Mapping) and not is_listed:
        return _by_labels(groups, inputs)
    owners = np.full(size, -1)
    named = groups if isinstance(groups, Mapping) else dict(enumerate(groups))
    for player, (name, group) in enumerate(named.items()):
        entries = _entries(name, group, shape, inputs.columns)
        if (shared := owners[entries].max()) >= 0:
            raise ValueError(
                f"groups {list(named)[shared]!r} and {name!r} overlap; put each entry in one group"
            )
        owners[entries] = player
    return owners, list(named) if named is groups else None


def _by_labels(groups: Any, inputs: Inputs) -> tuple[np.ndarray, Sequence[Any] | None]:
    """`owners_of` for an array of labels. Numbers are sorted; others go by first appearance."""
    columns, shape = inputs.columns, inputs.shape
    labels = np.asarray(frames.by_name(groups, columns and tuple(map(str, columns))))
    labels = labels.reshape(-1) if hasattr(groups, "iloc") else labels
    if labels.shape not in (shape[: labels.ndim], shape[-labels.ndim :]):
        raise ValueError(
            f"groups has labels of shape {labels.shape}, and x has shape {shape}; give a label for "
            "each entry, or a list of lists of entries"
        )
    if labels.shape == shape[: labels.ndim]:  # the channels come last
        labels = labels.reshape(labels.shape + (1,) * (len(shape) - labels.ndim))
    if (labels != labels).any():
        raise ValueError("groups holds NaN; give every entry a label, or list the groups in a dict")
    flat = np.broadcast_to(labels, shape).reshape(-1).tolist()
    distinct = sorted(set(flat)) if labels.dtype.kind in "biuf" else list(dict.fromkeys(flat))
    players = {label: player for player, label in enumerate(distinct)}
    return np.array([players[label] for label in flat]), distinct


def _entries(
    name: object, group: Any, shape: tuple[int, ...], columns: tuple[Any, ...] | None
) -> np.ndarray:
    """The flat indices of one group, given as indices, column names or a bool mask."""
    members, size = (
        np.asarray(list(group) if isinstance(group, set) else group),
        int(np.prod(shape)),
    )
    if members.dtype == bool and members.shape == shape[: members.ndim]:
        members = np.arange(size).reshape(shape)[members]
    elif members.dtype == bool and members.shape == shape[-members.ndim :]:  # channels first
        members = np.arange(size).reshape(shape)[..., members]
    elif columns and set(members.ravel().tolist()) <= set(columns):
        named = set(members.ravel().tolist())
        members = np.flatnonzero([column in named for column in columns])
    if (
        not members.size
        or members.dtype.kind not in "iu"
        or not (-size <= members.min() <= members.max() < size)
    ):
        raise ValueError(
            f"group {name!r} is {reprlib.repr(group)}; give it names of x's columns, flat "
            f"indices below {size}, or a bool mask of shape {shape}"
        )
    return members.reshape(-1)

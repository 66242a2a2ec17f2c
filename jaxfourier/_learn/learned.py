"""`Learned`, the result of every learner: a hypothesis, its error, and its predictions."""

import dataclasses
import decimal
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._certify.learning import Validation
from jaxfourier._certify.tester import Tester
from jaxfourier._core import evaluation, point_format
from jaxfourier._core.outcome import Verdict
from jaxfourier._core.results import Report, static
from jaxfourier._core.space import as_space
from jaxfourier._kernels import bits
from jaxfourier._learn import categories, examples
from jaxfourier._query.oracle import Oracle


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Learned(Report):
    """A hypothesis and its error. It prints as a table.

    Attributes:
        spectrum: The hypothesis h.
        certified: Whether a test on fresh points showed that the error is at most `epsilon`.
        outcome: How the run ended, as an `Outcome`.
        queries: The number of points at which f was evaluated, padding included.
        reason: Why the result is not certified; empty if it is.
        explained: The share of the variance that h explained on points that it was not fitted to.
            From `fit`, those are rows of the table, however they lie in the space.
        error: That of h, measured on those points: the share of wrong signs if `boolean`, and
            otherwise the share of the variance left unexplained. If `random`, it is the mean of
            (E[f] - h)², in f's own scale.
        standard_error: Of that measure.
        boolean: Whether every value seen up to its test was +1 or -1, and no `bound` said that f
            may be larger.
        epsilon: The error that was requested; None if none was.
        delta: The chance of failure that was requested; None from `fit`.
        history: (queries, error) after each round. From `fit`, (terms, error on the first fold).
        capped: With no `bound`, the share of the points on which the certificate allows f any
            value at all. The rest of the variance may lie there.
        unbounded: Whether f may have huge values that no query met. `explained` then describes only
            the points seen, and is not printed.
        random: Whether f was a random target. h and `explained` then describe E[f].
        trained_on_bits: Whether `fit` was given 0/1 or bool rows, and not ±1.
        trained_on_values: Whether `fit` was given other values, so that `predict` reads whole
            numbers as values too, and not as positions.
        predicts_bools: Whether `fit` was given bool labels, so that `predict` returns bools.

    Example:
        >>> import jaxfourier as jf
        >>> learned = jf.learn(lambda x: x[0] * x[5], 8, 0.01, key=0)
        >>> learned.certified, learned.error, learned.spectrum.to_dict()
        (True, 0.0, {(0, 5): 1.0})
    """

    error: float = static()
    standard_error: float = static()
    boolean: bool = static()
    epsilon: float | None = static()
    delta: float | None = static()
    history: tuple[tuple[int, float], ...] = static()
    capped: float = static(default=0.0)
    trained_on_bits: bool = static(default=False)
    trained_on_values: bool = static(default=False)
    predicts_bools: bool = static(default=False)
    unbounded: bool = static(default=False)
    _notes: tuple[str, ...] = static(default=())  # lines that `fit` prints about its table

    def predict(self, x: Any) -> np.ndarray | jax.Array:
        """The sign of h if `boolean`, with +1 at a tie, and otherwise h itself.

        `x` is one point or a batch, in any form that `fit` takes. If it holds only ones, it is
        read as the training data was. After `learn` in a `Product.of`, it is as for `h(x)`. The
        result is NumPy's float64, or under jit float32. After `fit` to bools it is bool, with True
        for -1.

        Example:
            >>> import jaxfourier as jf
            >>> learned = jf.learn(lambda x: x[0] * x[2], 3, 0.01, key=0)
            >>> learned.predict([[1, 1, -1], [-1, 1, -1]]).tolist()
            [-1.0, 1.0]
        """
        h, space = self.spectrum, as_space(self.spectrum.space)
        if isinstance(x, jax.core.Tracer):
            values = self._traced(x)
            if self.predicts_bools:
                return values < 0
            return bits.signs(values < 0) if self.boolean else values
        if h.space.is_signs:
            packed, shape = examples.read_points(x, h.n, h.names, self.trained_on_bits)
            categories.refuse_impossible(packed, space, h.names)
        else:
            positions = point_format.positions(x, space, h.names, self.trained_on_values)
            rows, shape = positions.reshape(-1, h.n), positions.shape[:-1]
            packed = space.fields.by_blocks(space.fields.pack, rows)
        # A large mean would swamp the other terms in float32.
        rest = h.filter(min_degree=1)
        sums = evaluation.on_host(rest.words, rest.values, space)(packed) + h[()]
        if self.predicts_bools:
            return (sums < 0).reshape(shape)
        return (np.where(sums < 0, -1.0, 1.0) if self.boolean else sums).reshape(shape)

    def _traced(self, x: jax.Array) -> jax.Array:
        """h(x) under jit, where 0/1 is told from ±1 on the device."""
        h, space = self.spectrum, as_space(self.spectrum.space)
        if not h.space.is_signs:
            positions = point_format.positions(x, space, h.names, self.trained_on_values)
            return evaluation.at_positions(h.words, h.values, space, h.names, positions)
        numbers = x.astype(jnp.float32)
        bits_given = self.trained_on_bits or x.dtype == bool
        as_bits = ~(numbers < 0).any() if bits_given else (numbers == 0).any()
        return h(jnp.where(as_bits, numbers > 0, numbers < 0))

    def _claim(self) -> str:
        assert self.delta is not None
        error = f"error at most {self.epsilon:g}" + " in sign" * self.boolean
        error = f"squared {error} against E[f]" if self.random else error
        chance = f"with probability {1 - self.delta:.12g}"
        if not self.capped:
            return f"{error}, {chance}"
        share = decimal.Context(2, decimal.ROUND_UP).create_decimal(self.capped)
        rest = ", and f is ±1" * self.boolean + f" outside the worst {float(share):g} of the points"
        return f"{error}{rest}, {chance}; pass bound= to cover them all"

    def _shows_variance(self) -> bool:
        # If no point seen varied, they say nothing of the variance.
        return (
            not self.unbounded and bool(self.spectrum.degrees.any()) and super()._shows_variance()
        )

    def _share(self) -> str:
        return super()._share() + " of held-out rows" * bool(self._notes)

    def _brief(self) -> str:
        return f"{self.outcome.value}: error {self.error:.3g}, {self.spectrum._brief()}"

    def summary(self) -> list[str]:
        """The lines that are printed above the table."""
        kind = error_kind(self) + " on the points seen" * self.unbounded
        return [
            *super().summary(),
            f"measured error: {self.error:.3g} ± {self.standard_error:.2g} ({kind})",
            *self._notes,
        ]


def error_kind(learned: Learned) -> str:
    """What `error` measures, in words."""
    if learned.random:
        return "mean squared error against E[f]"
    return "share of wrong signs" if learned.boolean else "share of variance unexplained"


def from_validation(validation: Validation, oracle: Oracle, otherwise: Verdict) -> list[Learned]:
    """For each output, the hypothesis that passed, or else the best and why the learner stopped."""

    def learned(tester: Tester) -> Learned:
        best, verdict = tester.best, tester.verdict(otherwise)
        return Learned(
            best.spectrum,
            verdict.outcome,
            oracle.ledger.queries,
            verdict.reason,
            float(np.maximum(1 - best.unexplained, 0)),
            error=best.error,
            standard_error=best.standard_error,
            boolean=tester.held_out.boolean,
            epsilon=validation.epsilon,
            delta=validation.delta,
            history=tuple(tester.selection.history.items()),
            capped=tester.capped,
            unbounded=not tester.is_bounded,
            random=oracle.is_random,
        )

    return list(map(learned, validation.testers))

"""`Outputs`: one result for each output of a function that returns a vector."""

import dataclasses
import operator
from collections.abc import Iterator
from typing import Any, Generic, NoReturn, TypeVar, overload

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import checks, display, frames, storage
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.results import static
from jaxfourier._core.spectrum import Spectrum

Result = TypeVar("Result")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Outputs(Generic[Result]):
    """The result for a function that returns a vector: the ordinary result of each output.

    `outputs[j]` takes a position or a name. The whole iterates, and prints a line for each.

    Attributes:
        results: A `Found`, `Learned`, `Estimates` or `Spectrum` for each output.
        names: A name for each output, or None.

    Example:
        >>> import jax.numpy as jnp, jaxfourier as jf
        >>> found = jf.heavy_coefficients(lambda x: x[:2] * x[40], 64, 0.2, key=0)
        >>> found.certified, [list(spectrum) for spectrum in found.spectrum]
        (True, [[(0, 40)], [(1, 40)]])
        >>> found.spectrum
        2 outputs
        0  1 term, led by +1 {x0, x40}
        1  1 term, led by +1 {x1, x40}
    """

    results: tuple[Result, ...]
    names: tuple[str, ...] | None = static(default=None)

    def __post_init__(self) -> None:
        object.__setattr__(self, "results", tuple(self.results))
        object.__setattr__(self, "names", checks.output_names(self.names, len(self.results)))

    @property
    def queries(self) -> int:
        """The number of points at which f was evaluated. The outputs shared them."""
        return max(self._each("queries"))

    @property
    def queries_by_phase(self) -> dict[str, int]:
        """A search's queries, by what they were spent on."""
        phases: dict[str, int] = self._each("queries_by_phase")[0]
        return phases

    @property
    def certified(self) -> bool:
        """Whether every output is certified. The guarantees then hold at once, under the one δ."""
        return all(self._each("certified"))

    @property
    def outcome(self) -> Outcome:
        """The outcome of the first output that is not certified, or the one that they all share."""
        return self._each("outcome")[self._first_uncertified()]

    @property
    def reason(self) -> str:
        """The reason of the first output that is not certified; empty if all are certified."""
        return self._each("reason")[self._first_uncertified()]

    @property
    def spectrum(self) -> "Outputs[Spectrum]":
        """Each output's spectrum, to save or to pass as `start`."""
        return Outputs(tuple(self._each("spectrum")), self.names)

    def predict(self, x: Any) -> np.ndarray | jax.Array:
        """Each `Learned.predict`, along a last axis. If any gives numbers, bools become 1 and 0."""
        parts = [predict(x) for predict in self._each("predict")]
        if not isinstance(x, jax.core.Tracer):
            return np.stack(parts, axis=-1)
        dtype = bool if all(part.dtype == bool for part in parts) else jnp.float32
        return jnp.stack([part.astype(dtype) for part in parts], axis=-1)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each output and term, or value.

        Its first column, `output`, holds the name or the position. The rest are each result's own.

        Example:
            >>> import jaxfourier as jf
            >>> jf.exact_spectrum(lambda x: x * x[0], 2).to_frame()
               output  subset     names  degree  value
            0       0      ()        ()       0    1.0
            1       1  (0, 1)  (x0, x1)       2    1.0
        """
        each = [to_frame() for to_frame in self._each("to_frame")]
        return frames.stacked(each, "output", self.names or range(len(self)))

    def __call__(self, x: Any) -> jax.Array:
        """Evaluate spectra at points: [..., n] -> float32[..., outputs]."""
        return jnp.stack([spectrum(x) for spectrum in self._spectra("called")], axis=-1)

    def save(self, path: storage.PathLike) -> None:
        """Write spectra to one JSON file, atomically. Every later release can `load` it."""
        spectra = self._spectra("saved")
        if len({(spectrum.space, spectrum.names) for spectrum in spectra}) != 1:
            raise ValueError(
                "the spectra of one file must share n, space and names; save each alone"
            )
        first, terms = spectra[0], [spectrum.to_dict() for spectrum in spectra]
        saved = storage.Saved(
            terms, first.n, first.names, first.space, many=True, output_names=self.names
        )
        storage.write(path, saved)

    @classmethod
    def load(cls, path: storage.PathLike) -> "Outputs[Spectrum]":
        """Read a file that `save` wrote. A damaged or newer file raises ValueError."""
        if not isinstance(spectra := load_either(path), Outputs):
            raise ValueError(f"{path} holds a single spectrum; read it with Spectrum.load")
        return spectra

    @overload
    def __getitem__(self, which: int | str) -> Result: ...
    @overload
    def __getitem__(self, which: slice) -> "Outputs[Result]": ...
    def __getitem__(self, which: int | str | slice) -> "Result | Outputs[Result]":
        if isinstance(which, slice):
            return Outputs(self.results[which], self.names and self.names[which])
        if isinstance(which, str):
            return self.results[self._position(which)]
        if not -len(self) <= operator.index(which) < len(self):
            raise IndexError(f"there is no output {which}; they run from 0 to {len(self) - 1}")
        return self.results[which]

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Outputs is not an array; collect a field, as in [r.values for r in it]")

    def __repr__(self) -> str:
        labels = output_labels(self)
        width = max(map(len, labels), default=0)
        lines = map("{:<{}}  {}".format, labels, [width] * len(self), self._briefs())
        return "\n".join([self.heading(), *lines])

    def _repr_html_(self) -> str:
        return display.lines_as_html(self.heading(), output_labels(self), self._briefs())

    def heading(self) -> str:
        """The line that is printed above those of the outputs."""
        text = display.count(len(self), "output")
        if not self.results or not hasattr(self.results[0], "certified"):
            return text
        proved = sum(self._each("certified"))
        text += f" from {self.queries:,} queries" * bool(self.queries)
        if proved < len(self):
            return f"{text}, {proved or 'none'} certified: {self.reason}"
        return f"{text}, all certified at once with probability {1 - self._each('delta')[0]:.12g}"

    def _briefs(self) -> list[str]:
        return [getattr(result, "_brief", result.__repr__)() for result in self.results]

    def _each(self, field: str) -> list[Any]:
        return [getattr(result, field) for result in self.results]

    def _first_uncertified(self) -> int:
        """The position of the first output that is not certified; 0 if all are certified."""
        return int(np.argmin(self._each("certified")))

    def _spectra(self, verb: str) -> list[Spectrum]:
        spectra: list[Spectrum] = [each for each in self.results if isinstance(each, Spectrum)]
        if len(spectra) < len(self):
            raise ValueError(f"only spectra can be {verb}; from a result, take result.spectrum")
        return spectra

    def _position(self, name: str) -> int:
        places = [j for j, each in enumerate(self.names or ()) if each == name]
        if len(places) > 1:
            raise KeyError(f"several outputs are named {name!r}; give a position, from {places}")
        if not places:
            known = f"a name, such as {self.names[0]!r}, or " if self.names else ""
            raise KeyError(f"no output is named {name!r}; give {known}a position from 0")
        return places[0]


def output_labels(outputs: Outputs[Result]) -> list[str]:
    """Each output's name, or else its position, as it is printed."""
    return list(map(display.printable, outputs.names or map(str, range(len(outputs)))))


def load_either(path: storage.PathLike) -> Spectrum | Outputs[Spectrum]:
    """Read a file of one spectrum or of several."""
    with storage.reading(path) as saved:
        variables = saved.space or saved.n
        spectra = [Spectrum.from_dict(terms, variables, saved.names) for terms in saved.terms]
        return Outputs(tuple(spectra), saved.output_names) if saved.many else spectra[0]

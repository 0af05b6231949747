"""The fixed map from a network's inputs to its features, fitted on X alone.

Ramps are the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022),
"On Embeddings for Numerical Features in Tabular Deep Learning".
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from skmc._binning._counts import count_numbers, quantile_starts
from skmc._versions import Record
from skmc.neural_network._devices import dense_blocks

_MAX_RAMPS, _MIN_RAMPS, _MAX_TOTAL_RAMPS = 64, 4, 384
_ROWS_PER_RAMP = 24
_RAMPS_AT_FULL_HEIGHT = 8
_ROWS_FOR_KNOTS = 50_000


@dataclass(frozen=True, eq=False)
class Encoding(Record, tag="encoding", in_files=True):
    """A fixed map from a network's inputs to the features that its nodes read.

    Feature j is (clip(x[source[j]], low[j], high[j]) − centre[j]) / scale[j], and each
    array has shape (n_features,). The first features are the inputs themselves, in
    order. The rest are ramps: an input clipped between two neighbouring quantiles.
    """

    n_inputs: int
    source: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    shrinks: np.ndarray  # whether training pulls the feature's weights to zero

    @classmethod
    def identity(cls, n_inputs: int) -> "Encoding":
        limit, zeros = np.full(n_inputs, np.inf), np.zeros(n_inputs)
        return cls(
            n_inputs, np.arange(n_inputs), -limit, limit, zeros, zeros + 1, zeros > 0
        )

    @property
    def n_features(self) -> int:
        return len(self.source)

    @property
    def is_ramp(self) -> np.ndarray:
        """The mask of the features that are ramps, of shape (n_features,)."""
        first_of_source = np.unique(self.source, return_index=True)[1]
        return ~np.isin(np.arange(self.n_features), first_of_source)

    def plus(self, other: "Encoding", first_source: int) -> "Encoding":
        """Return this encoding with the features of ``other`` appended.

        Input i of ``other`` becomes input ``first_source + i`` of the result.
        """
        return Encoding(
            max(self.n_inputs, first_source + other.n_inputs),
            np.append(self.source, first_source + other.source),
            np.append(self.low, other.low),
            np.append(self.high, other.high),
            np.append(self.centre, other.centre),
            np.append(self.scale, other.scale),
            np.append(self.shrinks, other.shrinks),
        )

    def blocks(
        self, X: Any, rows: np.ndarray | None, device: torch.device
    ) -> Iterator[torch.Tensor]:
        """Yield the features of ``X[rows]`` in blocks of rows, as float64 tensors."""
        encoder = Encoder(self).to(device)
        for block in dense_blocks(X, rows, self.n_features, device):
            yield encoder(block)

    def as_nodes(self) -> tuple[list[tuple[int, float]], sparse.csr_array, np.ndarray]:
        """Write the map with ReLUs: clip(x, a, b) = a + ReLU(x − a) − ReLU(x − b).

        Return the (input, knot) of each node ReLU(x − knot), and the matrix and
        offsets that give the features from the inputs and those nodes.
        """
        clipped = np.flatnonzero(np.isfinite(self.low))
        plain = np.flatnonzero(~np.isfinite(self.low))
        ends = np.column_stack(
            [
                np.tile(self.source[clipped], 2),
                np.append(self.low[clipped], self.high[clipped]),
            ]
        )
        knots, nodes = np.unique(ends, axis=0, return_inverse=True)
        values = np.append(self.source[plain], self.n_inputs + nodes)
        features = np.concatenate([plain, clipped, clipped])
        signs = np.repeat([1, 1, -1], [len(plain), len(clipped), len(clipped)])
        matrix = sparse.csr_array(
            (signs / self.scale[features], (values, features)),
            (self.n_inputs + len(knots), self.n_features),
        )
        offsets = (np.nan_to_num(self.low, neginf=0) - self.centre) / self.scale
        return [(int(source), knot) for source, knot in knots.tolist()], matrix, offsets


class Encoder(torch.nn.Module):
    """An ``Encoding`` as a torch module."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        for name in ("source", "low", "high", "centre", "scale"):
            self.register_buffer(name, torch.tensor(getattr(encoding, name)), False)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        features = X.double().gather(1, self.source.expand(len(X), -1))
        return features.clamp_(self.low, self.high).sub_(self.centre).div_(self.scale)


def standard_encoding(X: Any, rows: np.ndarray) -> Encoding:
    """Fit an encoding that standardises each input, on ``X[rows]``.

    A binary input is divided by its range instead of its standard deviation.
    """
    encoding, _ = _standardised(X, rows)
    return replace(
        Encoding.identity(X.shape[1]), centre=encoding.centre, scale=encoding.scale
    )


def ramp_encoding(X: Any, rows: np.ndarray, n_numbers: int) -> Encoding:
    """Fit an encoding that standardises inputs and adds ramps, on ``X[rows]``.

    The first ``n_numbers`` inputs are also clipped to their range in those rows. Binary
    inputs get no ramps, and no input does if the rows are too few or the inputs too
    many.
    """
    encoding, has_two_values = _standardised(X, rows)
    encoding.low[n_numbers:], encoding.high[n_numbers:] = -np.inf, np.inf
    encoding.shrinks[:] = has_two_values
    sources = np.flatnonzero(~has_two_values)
    n_ramps = min(
        _MAX_RAMPS,
        len(rows) // _ROWS_PER_RAMP,
        _MAX_TOTAL_RAMPS // max(len(sources), 1),
    )
    if n_ramps < _MIN_RAMPS:
        return encoding
    sample = X[rows[:: len(rows) // _ROWS_FOR_KNOTS + 1]][:, sources]
    sample = sample.toarray() if sparse.issparse(sample) else sample
    for source, values in zip(sources.tolist(), sample.T, strict=True):
        encoding = encoding.plus(_ramps(values.astype(float), n_ramps), source)
    return encoding


def _standardised(X: Any, rows: np.ndarray) -> tuple[Encoding, np.ndarray]:
    """Fit an encoding that clips each input to its range and standardises it.

    Also return the mask of inputs with at most two distinct values, shape (n_inputs,).
    """
    cpu, n_inputs = torch.device("cpu"), X.shape[1]
    origin = next(dense_blocks(X, rows[:1], n_inputs, cpu))[0].double().numpy()
    low, high = origin.copy(), origin.copy()
    total, squares = np.zeros((2, n_inputs))
    has_two_values = np.ones(n_inputs, bool)
    for tensor in dense_blocks(X, rows, n_inputs, cpu):
        block = tensor.numpy()
        ends = np.array([low, high])
        low = np.minimum(low, block.min(0))
        high = np.maximum(high, block.max(0))
        if has_two_values.any():
            for values in (ends, block):
                has_two_values &= ((values == low) | (values == high)).all(axis=0)
        block = block - origin
        total += block.sum(axis=0)
        squares += np.einsum("ij,ij->j", block, block)
    shift = total / len(rows)
    variance = np.maximum(squares / len(rows) - shift**2, 0)
    # The rare value of a binary input would be huge in standard deviations.
    scale = np.where(has_two_values, high - low, np.sqrt(variance))
    # A constant column's weights are never trained, so its feature must always be 0.
    scale[scale == 0] = np.inf
    identity = Encoding.identity(n_inputs)
    encoding = replace(identity, low=low, high=high, centre=origin + shift, scale=scale)
    return encoding, has_two_values


def _ramps(values: np.ndarray, n_ramps: int) -> Encoding:
    """Return the encoding of one input as up to ``n_ramps`` ramps.

    Each ramp rises linearly between two neighbouring quantiles of ``values``.
    """
    counts = count_numbers(values, None)
    knots = np.union1d(
        counts.values[quantile_starts(counts.weights, n_ramps)], counts.values[-1]
    )
    if len(knots) > 1:  # knots that differ only by rounding would make a steep ramp
        gaps = np.diff(knots)
        knots = knots[np.append(True, gaps > 1e-6 * np.median(gaps))]
    low, high = knots[:-1], knots[1:]
    centre = np.array(
        [values.clip(a, b).mean() for a, b in zip(low, high, strict=True)]
    )
    # Neighbouring ramps move together, so each counts for less if there are many.
    scale = (high - low) * np.sqrt(len(low) / _RAMPS_AT_FULL_HEIGHT)
    return Encoding(1, np.zeros(len(low), int), low, high, centre, scale, low < high)

"""Describe a vector by the residuals of the rows near it, as a few numeric columns.

Each row of the fit adds its residual r and Hessian h to its nearest reference point.
A vector's columns are then:

- its first 8 principal components, and its distance to the third nearest reference;
- for each output, Σwr ÷ (Σwh + prior) over the nearest references, three times. The
  weight w falls by a factor of e with every 2, 8 or 32 references;
- for each output, the prediction of a ridge regression of the residual on the vector.

The repair's auditors read these like any other columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skmc._binning._embeddings import MAX_POINTS, Projection, closeness, fit_projection
from skmc._utils._jit import kernel
from skmc._versions import Record

_N_NEAREST = 128
_REACHES = 2, 8, 32
_DECAY = np.exp(-np.arange(100)[:, None] / _REACHES)
_N_COMPONENTS = 8
_PRIOR_ROWS = 5
_RIDGE = 0.3  # as a share of the mean variance of the vectors' numbers
_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Neighbours(Record, tag="neighbours", in_files=True):
    """What a repair keeps of one embedding column. The references hold data."""

    name: str
    projection: Projection
    references: np.ndarray  # int16 points, of shape (n_references, n_components)
    # Σr and Σh at each reference, in units of the prior: (n_references, 2, n_outputs).
    sums: np.ndarray
    slopes: np.ndarray  # of the ridge regression: (n_numbers, n_outputs)

    @property
    def n_shared(self) -> int:
        """The number of columns that all outputs read. They come first."""
        return min(_N_COMPONENTS, self.references.shape[1]) + 1

    def column_outputs(self) -> list[int | None]:
        """Return the output that each column is about; None if it is about all."""
        own = np.tile(range(self.slopes.shape[1]), len(_REACHES) + 1).tolist()
        return [None] * self.n_shared + own

    def column_names(self) -> list[str]:
        """Return the name of each column, as a summary shows it."""
        shared = [f"component {number}" for number in range(1, self.n_shared)]
        own = [f"residual of {reach} neighbours" for reach in _REACHES] + ["trend"]
        parts = [*shared, "distance", *np.repeat(own, self.slopes.shape[1])]
        return [f"{self.name} ({part})" for part in parts]

    def columns(self, vectors: np.ndarray) -> np.ndarray:
        """Return the columns of new vectors, of shape (n_columns, n_rows)."""
        result = np.empty((len(self.column_outputs()), len(vectors)), np.float32)
        for rows, centred, points, nearest in self._search(vectors):
            result[:, rows] = self._describe(centred, points, nearest)
        return result

    def _search(
        self, vectors: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield blocks of rows, their centred vectors, points and nearest references.

        A missing vector has no neighbours: its references are all -1.
        """
        references = self.references.astype(np.float32)
        n_nearest = min(_N_NEAREST, len(references))
        for start in range(0, len(vectors), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            centred = self.projection.centred(vectors[rows])
            points = self.projection.points(centred)
            nearest = largest_in_rows(closeness(points, references), n_nearest)
            nearest[np.isnan(vectors[rows, 0])] = -1
            yield rows, centred, points, nearest

    def _describe(
        self, centred: np.ndarray, points: np.ndarray, nearest: np.ndarray
    ) -> np.ndarray:
        """Return the columns of a block of rows, of shape (n_columns, n_rows)."""
        means, third = neighbour_means(nearest, self.sums, _DECAY)
        distance = np.linalg.norm(points - self.references[third].astype(float), axis=1)
        components = points[:, : self.n_shared - 1].T
        return np.vstack(
            [components, distance * (third >= 0), *means, (centred @ self.slopes).T]
        )


def fit_neighbours(
    name: str,
    vectors: np.ndarray,
    distinct: np.ndarray,
    terms: np.ndarray,
    folds: np.ndarray,
) -> tuple[Neighbours, np.ndarray]:
    """Return the ``Neighbours`` of all rows, and the rows' cross-fitted columns.

    A row's columns come from the residuals of the other folds alone, so that they say
    as much as those of a new row will. ``distinct`` is from ``distinct_rows``.
    ``terms`` holds the weighted r and h, with shape (n_rows, 2, n_outputs).
    """
    sample = vectors[distinct[:MAX_POINTS]]
    projection = fit_projection(sample)
    centred_sample = projection.centred(sample)
    references = projection.points(centred_sample).astype(np.int16)
    n_folds, n_outputs = folds.max() + 1, terms.shape[2]
    terms = terms * (len(distinct) / (_PRIOR_ROWS * terms[:, 1].sum() + 1e-300))

    sums = np.zeros((n_folds, len(references), 2, n_outputs))
    products = np.zeros((n_folds, vectors.shape[1], n_outputs))
    fitted = Neighbours(name, projection, references, sums[0], products[0])
    found = []
    for rows, centred, points, nearest in fitted._search(vectors):
        is_known = nearest[:, 0] >= 0
        cells = folds[rows][is_known], nearest[is_known, 0]
        np.add.at(sums, cells, terms[rows][is_known])
        for fold in range(n_folds):
            own = folds[rows] == fold
            products[fold] += centred[own].T @ terms[rows][own, 0]
        found.append((rows, points.astype(np.int16), nearest))

    variances = (centred_sample @ projection.axes).var(axis=0)
    total_variance = centred_sample.var(axis=0).sum()

    def of_folds(chosen: np.ndarray) -> Neighbours:
        own = sums[chosen].sum(axis=0)
        # Each class has its own Hessian, which only scales its column.
        mean_products = products[chosen].sum(axis=0) / (own[:, 1].sum() + 1e-300)
        slopes = _ridge(mean_products, projection.axes, variances, total_variance)
        return replace(fitted, sums=own, slopes=slopes)

    others = [of_folds(np.arange(n_folds) != fold) for fold in range(n_folds)]
    columns = np.empty((len(fitted.column_outputs()), len(vectors)), np.float32)
    for rows, points, nearest in found:
        centred = projection.centred(vectors[rows])
        for fold, model in enumerate(others):
            own = np.flatnonzero(folds[rows] == fold)
            columns[:, rows.start + own] = model._describe(
                centred[own], points[own], nearest[own]
            )
    return of_folds(np.ones(n_folds, bool)), columns


def _ridge(
    products: np.ndarray, axes: np.ndarray, variances: np.ndarray, total: float
) -> np.ndarray:
    """Return (Σ + λI)⁻¹ · ``products``, where Σ is the vectors' covariance.

    Σ has ``variances`` along the ``axes``. The rest of its ``total`` is taken to be
    spread evenly over the other directions, so that no large matrix is inverted.
    """
    penalty = _RIDGE * total / len(axes) + 1e-300
    rest = max(total - variances.sum(), 0) / max(len(axes) - len(variances), 1)
    along = axes.T @ products
    inside = axes @ (along / (variances + penalty)[:, None])
    return inside + (products - axes @ along) / (rest + penalty)


@kernel
def largest_in_rows(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of each row's ``count`` largest values, largest first.

    Equal values keep their order. The least of the maxima of ``count`` slices is a
    floor that rules out most values, and only the rest are sorted.
    """
    n_rows, width = values.shape
    result = np.empty((n_rows, count), np.int16)
    maxima, kept = np.empty(count, values.dtype), np.empty(width, np.int16)
    best = np.empty(count, values.dtype)
    for i in range(n_rows):
        row = values[i]
        maxima[:] = row[:count]
        for start in range(count, width - count + 1, count):
            part = row[start : start + count]
            for j in range(count):
                maxima[j] = part[j] if part[j] > maxima[j] else maxima[j]
        floor, n_kept = maxima.min(), 0
        for j in range(width):
            kept[n_kept] = j
            n_kept += row[j] >= floor
        for n_seen in range(n_kept):
            value, at = row[kept[n_seen]], min(n_seen, count - 1)
            if n_seen >= count and value <= best[at]:
                continue
            while at > 0 and best[at - 1] < value:
                best[at], result[i, at] = best[at - 1], result[i, at - 1]
                at -= 1
            best[at], result[i, at] = value, kept[n_seen]
    return result


@kernel
def neighbour_means(
    nearest: np.ndarray, sums: np.ndarray, decay: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Σwr ÷ (Σwh + 1) over each row's references, and its third reference.

    The means have shape (n_reaches, n_outputs, n_rows). ``decay[k]`` holds the weights
    w of the k-th reference. References with no rows are skipped.
    """
    n_reaches, n_outputs = decay.shape[1], sums.shape[2]
    means = np.empty((n_reaches, n_outputs, len(nearest)))
    third = np.full(len(nearest), -1)
    totals = np.empty((n_reaches, 2, n_outputs))
    for i in range(len(nearest)):
        totals[:], rank = 0.0, 0
        for reference in nearest[i]:
            if reference < 0 or rank == len(decay) or sums[reference, 1, 0] == 0:
                continue
            for reach in range(n_reaches):
                for output in range(n_outputs):
                    weight = decay[rank, reach]
                    totals[reach, 0, output] += weight * sums[reference, 0, output]
                    totals[reach, 1, output] += weight * sums[reference, 1, output]
            if rank < 3:
                third[i] = reference
            rank += 1
        for reach in range(n_reaches):
            for output in range(n_outputs):
                residual, hessian = totals[reach, :, output]
                means[reach, output, i] = residual / (hessian + 1)
    return means, third

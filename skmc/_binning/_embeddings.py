"""The geometry of an embedding column: its main directions, and its clusters.

Both are fitted on the vectors alone, and never on y, so an audit's tests stay valid.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from skmc._binning._coding import CategoryCoding, normalize_shares
from skmc._frames._columns import CategoricalColumn
from skmc._frames._vectors import BLOCK_ROWS, hash_vectors
from skmc._versions import Record

MAX_POINTS = 8192
_N_COMPONENTS = 128
# Vectors of this many numbers come from a model, and are compared by their cosine.
# Shorter ones, such as coordinates, are compared by their distance.
_MIN_LENGTH_FOR_COSINE = 32
# Points have whole coordinates within this radius. Their distances are then exact in
# float32, so a row's result does not depend on the other rows in its batch.
RADIUS = 2000
_ROWS_PER_CLUSTER, _MAX_CLUSTERS = 200, 50


@dataclass(frozen=True, eq=False)
class Projection(Record, tag="projection", in_files=True):
    """Maps vectors to points: their coordinates along the principal components."""

    mean: np.ndarray  # (n_numbers,)
    axes: np.ndarray  # orthonormal, of shape (n_numbers, n_components)
    scale: float  # which brings the points of the fit within ``RADIUS``

    def centred(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors less their mean, as float64. A missing one becomes 0."""
        centred = _normalized(vectors) - self.mean
        centred[np.isnan(centred[:, 0])] = 0
        return centred

    def points(self, centred: np.ndarray) -> np.ndarray:
        """Return the points of centred vectors, of shape (n_rows, n_components)."""
        points = centred @ self.axes * self.scale
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True) / RADIUS, 1)
        return points.round().astype(np.float32)


def _normalized(vectors: np.ndarray) -> np.ndarray:
    """Return vectors as float64, with a length of 1 if they are compared by cosine."""
    vectors = vectors.astype(float)
    if vectors.shape[1] >= _MIN_LENGTH_FOR_COSINE:
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-300
    return vectors


def distinct_rows(vectors: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Return one row for each distinct vector among the used rows.

    They are ordered by a hash. So the first of them are a random sample that does not
    depend on the order of the rows.
    """
    rows = np.flatnonzero(is_used & ~np.isnan(vectors[:, 0]))
    return rows[np.unique(hash_vectors(vectors)[rows], return_index=True)[1]]


def fit_projection(sample: np.ndarray) -> Projection:
    """Find the principal components of at least two distinct vectors."""
    sample = _normalized(sample)
    with np.errstate(invalid="ignore"):  # vectors may differ in their length alone
        pca = PCA(min(_N_COMPONENTS, *sample.shape), random_state=0).fit(sample)
    axes = pca.components_.T.astype(np.float32)
    longest = np.linalg.norm((sample - pca.mean_) @ axes, axis=1).max()
    return Projection(pca.mean_, axes, float(RADIUS / max(longest, 1e-100)))


def closeness(points: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return |point|² − distance², of shape (n_points, n_references)."""
    result = (2 * points) @ references.T
    result -= np.einsum("ij,ij->i", references, references)
    return result


@dataclass(frozen=True, eq=False)
class ClusterCoding(CategoryCoding, tag="clusters"):
    """The binning of an embedding column: a bin for each of its clusters."""

    projection: Projection
    centres: np.ndarray  # points, of shape (n_clusters, n_components)

    def clusters(self, vectors: np.ndarray) -> CategoricalColumn:
        """Return the cluster whose centre is nearest to each vector."""
        codes = _nearest(self.projection, self.centres, vectors)
        return CategoricalColumn(codes, self.categories)


def _nearest(
    projection: Projection, centres: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Return the index of each vector's nearest centre; -1 for a missing vector."""
    codes = np.empty(len(vectors), np.intp)
    for start in range(0, len(vectors), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        points = projection.points(projection.centred(vectors[rows]))
        codes[rows] = closeness(points, centres).argmax(axis=1)
    return np.where(np.isnan(vectors[:, 0]), -1, codes)


def cluster_coding(
    name: str, vectors: np.ndarray, weight: np.ndarray
) -> ClusterCoding | None:
    """Cluster an embedding by k-means. Return None if all its vectors are equal.

    There is a cluster for each 200 rows, and at most 50. "cluster 1" is the largest.
    """
    sample = vectors[distinct_rows(vectors, weight > 0)[:MAX_POINTS]]
    if len(sample) < 2:
        return None
    projection = fit_projection(sample)
    points = projection.points(projection.centred(sample))
    n_clusters = np.clip(
        np.count_nonzero(weight) // _ROWS_PER_CLUSTER, 2, _MAX_CLUSTERS
    )
    centres = k_means(points, int(n_clusters)).round()
    codes = _nearest(projection, centres, vectors)
    missing, *sizes = np.bincount(codes + 1, weight, len(centres) + 1)
    order = np.argsort(-np.array(sizes), kind="stable")[: np.count_nonzero(sizes)]
    names = [f"cluster {number}" for number in range(1, len(order) + 1)]
    shares = normalize_shares(np.take(sizes, order), missing)
    return ClusterCoding(name, names, [], shares, projection, centres[order])


def k_means(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return up to ``n_clusters`` centres, the same on any number of threads."""
    n_clusters = min(n_clusters, len(np.unique(points, axis=0)))
    with threadpool_limits(1, "openmp"):
        model = KMeans(n_clusters, n_init=1, max_iter=20, random_state=0)
        return model.fit(points).cluster_centers_

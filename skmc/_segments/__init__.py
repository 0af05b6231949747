"""The ``Segment``, which segments to look at, and sums over their rows.

Each audited column is divided into *groups*: categories, or ranges of values. An
*intersection* is a set of columns, and its *cells* are all combinations of one group of
each column. A cell that has rows is a segment.
"""

from skmc._segments._kernels import add_by_cell, find_cells, sum_by_cluster
from skmc._segments._listing import (
    AUTO_DEPTH,
    Columns,
    auto_intersections,
    count_cells,
    list_intersections,
)
from skmc._segments._lookup import SegmentTable, segment_tables
from skmc._segments._rows import AuditRows, BinnedData, ScoreBins
from skmc._segments._segment import ALL_SCORES, Condition, Segment, groups_of
from skmc._segments._sums import (
    SegmentSums,
    cells_of,
    count_shared_rows,
    sum_by_cell,
    sum_by_segment,
    sum_clusters_in_ranges,
)

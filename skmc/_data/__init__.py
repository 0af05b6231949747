"""Frames, labels and weights in; checked and binned arrays out."""

from skmc._data._arguments import HORIZON_ON_DASK, Arguments, read_arguments
from skmc._data._censoring import Pseudo, pseudo_observations
from skmc._data._checks import (
    USUAL_WORDING,
    RowError,
    Wording,
    as_array,
    as_numbers,
    as_rates,
    as_target,
    as_unit_interval,
    as_vector,
    check_between,
    check_integer,
    check_n_jobs,
    check_not_empty,
    check_option,
    check_total_weight,
    check_verbose,
    check_weights,
    refuse_rows,
    resolve_bounds,
    resolve_weights,
)
from skmc._data._coding import (
    MAX_BINS,
    MAX_OWN_GROUPS,
    UNKNOWN_BIN,
    Coding,
    LevelCoding,
    RangeCoding,
    fine_coding,
    group_coding,
    numbers_of,
    score_coding,
)
from skmc._data._columns import (
    Levels,
    Numbers,
    check_clock,
    plain,
    read_column,
    settled,
)
from skmc._data._copies import find_copies
from skmc._data._counts import (
    SKETCH_SIZE,
    LevelCounts,
    NumberCounts,
    ValueCounts,
    as_levels,
    count_numbers,
    count_values,
    group_of_bin,
    quantile_starts,
)
from skmc._data._estimands import (
    Coverage,
    Estimand,
    Survival,
    interval_score,
    pinball_loss,
)
from skmc._data._features import Features, count_columns, make_features
from skmc._data._folds import Split, deal_folds, hold_out_quarter, splits_of
from skmc._data._follow_up import FollowUp, event_at_risk, read_follow_up
from skmc._data._ids import cells_look_like_ids, looks_like_ids
from skmc._data._kernels import find_bins, sum_by_bin
from skmc._data._models import (
    check_not_classifier,
    check_predicts_means,
    check_scores_classes,
    class_scorer,
    final_model,
    final_step,
    has_tags,
    is_classifier,
    is_search,
    layers,
    only_ranks_risks,
    risks_by,
    seeded_clone,
    weight_argument,
)
from skmc._data._outcomes import AMOUNTS, KINDS, MEANS, Outcome
from skmc._data._partitions import (
    InMemory,
    Partitions,
    hash_ids,
    is_partitioned,
    line_up,
    local_columns,
    map_lazily,
    number_ids,
    only_piece,
)
from skmc._data._predictions import (
    as_scores,
    by_class,
    check_probabilities,
    class_columns,
    class_numbers,
    class_order,
    find_classes,
    sorted_labels,
)
from skmc._data._ranks import (
    FALLING_RANK,
    REVERSED_RANK,
    RankMap,
    falls_with_score,
    fit_rank_map,
)
from skmc._data._reader import TableReaderMixin
from skmc._data._sample import (
    PREDICTED_CLASS,
    Rows,
    Sample,
    confidence_sample,
    prepare_sample,
)
from skmc._data._slips import (
    COUNTS_FOR_RATES,
    MARKERS,
    DoubtfulInput,
    can_restate_y,
    doubt_about_amounts,
    find_reordered,
    follows_y,
    gives_away_y,
    look_like_counts,
    warn_of_counts,
    warn_of_order,
    weight_moments,
)
from skmc._data._subgroups import Subgroups
from skmc._data._table import Table, brief, check_has_columns, close_match
from skmc._data._text import match_names

"""The boosting engine, which fits and applies a repair of a model's scores.

A repair is the mean of several fold models, one for each cross-validation split. A fold
model is a chain of stages, and each stage changes the raw predictions: the predictions
on the link's scale, such as logits.

In the order of a fit: ``_learning`` drives it, ``_start`` turns scores into raw
predictions, ``_plan`` orders the stages to try, ``_ensemble`` sets the gain that each
must reach, ``_loop`` boosts one stage, and ``_repair`` holds the result. On Dask,
``_distributed`` grows the trees from sums over all rows.

Arrays have the rows on their last axis. ``codes`` holds the binned columns, of shape
(n_columns, n_rows). ``y``, ``raw`` and ``mean`` (the predictions on the outcome's
scale) have shape (n_outputs, n_rows).
"""

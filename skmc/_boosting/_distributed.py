"""Schedule the shards of a large fit in waves, and merge each wave's results.

The shards of one wave are boosted in parallel, all starting from the repair that the
earlier waves produced.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from skmc._boosting._repair import Repair

# Averaging more of a wave's shards would make predictions slower, and hardly better.
_MAX_AVERAGED = 8


class Progress(NamedTuple):
    """The state that one wave of shards passes to the next: the repair so far."""

    repair: Repair
    is_total_refused: bool  # whether scaling to y's total would raise held-out loss
    chance_gain: float  # what one parameter gains on noise, in mean held-out loss


def waves_of(n_shards: int) -> list[range]:
    """Group shard numbers into waves: ranges of shards that are boosted in parallel.

    The first wave has one shard, and each later one about half as many as all before
    it. Early waves are small, since each has much to pass on to the next. The number of
    workers plays no part, and so cannot change the result.
    """
    waves = [range(1)]
    while (start := waves[-1].stop) < n_shards:
        waves.append(range(start, min(start + 2 * (start // 4 + 1), n_shards)))
    return waves


def merge(before: Progress | None, results: list[Progress]) -> Progress:
    """Extend the repair ``before`` by the mean of the stages that a wave's shards add.

    The shards all correct the same miscalibration, so their sum would overshoot. Their
    mean has less noise than any one, and by convexity it gains at least what they gain
    on average. It is stored as a sequence of damped stages, which is the same to first
    order. Only the ``_MAX_AVERAGED`` shards that gain most are used.
    """
    if before is None:
        return results[0]
    old = before.repair
    n_stages, n_attempts = len(old.chains[0]), len(old.history.attempts)

    def gain(new: Repair) -> float:
        """Return the drop in held-out loss from the stages that one shard added."""
        return sum(a.before - a.after for a in new.history.attempts[n_attempts:])

    repairs = [result.repair for result in results]
    grown = [new for new in repairs if len(new.chains[0]) > n_stages]
    chosen = sorted(grown, key=gain, reverse=True)[:_MAX_AVERAGED]
    chains = [list(chain) for chain in old.chains]
    attempts = list(old.history.attempts)
    for new in chosen:
        attempts += new.history.attempts[n_attempts:]
        for chain, new_chain in zip(chains, new.chains, strict=True):
            # ``Curve`` has no ``damped``, but only the first shard fits one.
            added: list[Any] = new_chain[n_stages:]
            chain += [stage.damped(1 / len(chosen)) for stage in added]
    history = replace(old.history, attempts=attempts)
    return results[-1]._replace(repair=replace(old, chains=chains, history=history))

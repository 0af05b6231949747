"""Shards that boost side by side, and the mean of what they find."""

from dataclasses import replace
from typing import Any, NamedTuple

from skmc._boosting._repair import Repair

# More would make predictions slower, and hardly better.
_MAX_AVERAGED = 8


class Progress(NamedTuple):
    """A repair, as far as it is learned."""

    repair: Repair
    is_total_refused: bool


def waves_of(n_shards: int) -> list[range]:
    """Put one shard first, and then about half as many as have gone before.

    Early waves are small, since each has much to pass on to the next. The number of
    workers plays no part, and so cannot change the result.
    """
    waves = [range(1)]
    while (start := waves[-1].stop) < n_shards:
        waves.append(range(start, min(start + 2 * (start // 4 + 1), n_shards)))
    return waves


def merge(before: Progress | None, results: list[Progress]) -> Progress:
    """Add the mean of the corrections that a wave's shards kept.

    They all correct the same faults, so their sum would overshoot. Their mean has less
    noise than any one, and by convexity it gains at least what they gain on average.
    It is stored as a run of damped stages, which is the same to first order.
    """
    if before is None:
        return results[0]
    old = before.repair
    n_stages, n_attempts = len(old.chains[0]), len(old.history.attempts)

    def gain(new: Repair) -> float:
        return sum(a.before - a.after for a in new.history.attempts[n_attempts:])

    repairs = [result.repair for result in results]
    grown = [new for new in repairs if len(new.chains[0]) > n_stages]
    chosen = sorted(grown, key=gain, reverse=True)[:_MAX_AVERAGED]
    chains = [list(chain) for chain in old.chains]
    attempts = list(old.history.attempts)
    for new in chosen:
        attempts += new.history.attempts[n_attempts:]
        for chain, new_chain in zip(chains, new.chains, strict=True):
            added: list[Any] = new_chain[
                n_stages:
            ]  # no curve: only the first shard has one
            chain += [stage.damped(1 / len(chosen)) for stage in added]
    history = replace(old.history, attempts=attempts)
    return results[-1]._replace(repair=replace(old, chains=chains, history=history))

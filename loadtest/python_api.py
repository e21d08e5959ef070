"""`python -m loadtest.python_api`: compare the Python API with HTTP and with Feast's SDK."""

import os
import random
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import median

from loadtest.harness import python_callers, shop
from loadtest.harness.command_line import (
    Cache,
    Customers,
    Rounds,
    cache_folder,
    fail_if_missed,
    run,
)
from loadtest.harness.cores import Cores, pick_cores
from loadtest.harness.precomputed import with_vectors
from loadtest.harness.python_callers import Call
from loadtest.harness.report import (
    Check,
    at_least,
    must_be_zero,
    print_checks,
    print_table,
    progress,
)
from loadtest.harness.server_apis import is_close
from loadtest.harness.workload import Workload

_CALLS_PER_RUN = {1: 1000, 100: 200, 10_000: 3, 100_000: 1}
"""By the number of ids in a call."""
_SDKS = ("sdk", "sdk-precomputed")
_MIN_BATCH_RATIO = 20


@dataclass
class Timings:
    """One caller's runs, for one number of ids in a call."""

    medians: list[float] = field(default_factory=list)
    """Seconds per call, for each run."""
    wrong: int = 0
    degraded: int = 0

    @property
    def seconds(self) -> float:
        return median(self.medians)

    def add_run(self, calls: list[Call], expected: list[list[float]]) -> None:
        """Check every call, and time all but the first, which is the warm-up."""
        self.medians.append(median(call.seconds for call in calls[1:]))
        for call, scores in zip(calls, expected, strict=True):
            self.wrong += len(scores) - sum(map(is_close, call.scores, scores, strict=True))
            self.degraded += call.degraded


TimingsBySize = dict[int, dict[str, Timings]]
"""By the number of ids in a call, then by caller."""


def measure(
    workload: Workload, cores: Cores, calls_per_run: Mapping[int, int], rounds: int
) -> TimingsBySize:
    """Run each caller once per round, on the same ids. No id occurs twice in a call."""
    results: TimingsBySize = {size: defaultdict(Timings) for size in calls_per_run}
    scores, sample = workload.scores[workload.current_model], random.Random(0).sample
    with ExitStack() as stack:
        deployment, _ = stack.enter_context(workload.on_own_redis())
        precomputed, _ = stack.enter_context(with_vectors(workload).on_own_redis())
        factories = {
            "api": python_callers.sync_api(deployment, cores),
            "api-async": python_callers.async_api(deployment, cores),
            "http": python_callers.over_http(deployment, cores),
            "sdk": python_callers.feast_sdk(deployment, cores),
            "sdk-precomputed": python_callers.feast_sdk(precomputed, cores),
        }
        callers = {name: stack.enter_context(factory) for name, factory in factories.items()}
        for size, count in calls_per_run.items():
            progress(f"Running calls of {size:,}")
            for _ in range(rounds):
                requests = [sample(workload.record.ids, size) for _ in range(1 + count)]
                expected = [[scores[id_] for id_ in ids] for ids in requests]
                for name, caller in callers.items():
                    results[size][name].add_run(caller(requests), expected)
    return results


def api_checks(results: TimingsBySize) -> list[Check]:
    """Compare a single call with HTTP, and the largest batch with the faster form of the SDK."""
    size = max(results)
    single, batch = results[1], results[size]
    sdk = min(_SDKS, key=lambda name: batch[name].seconds)
    single_ratio = single["http"].seconds / single["api"].seconds
    batch_ratio = batch[sdk].seconds / batch["api"].seconds
    every = [timings for by_caller in results.values() for timings in by_caller.values()]
    return [
        Check("1 id: time, http ÷ api", f"{single_ratio:.3g}", "over 1", single_ratio > 1),
        at_least(f"{size:,} ids: time, {sdk} ÷ api", batch_ratio, _MIN_BATCH_RATIO, "{:.3g}"),
        must_be_zero("scores unlike the SDK's", sum(each.wrong for each in every)),
        must_be_zero("degraded rows", sum(each.degraded for each in every)),
    ]


def python_api(rounds: Rounds = 5, customers: Customers = 100_000, cache: Cache = None) -> None:
    """Time single calls and batches from Python, check every score, and fail on a missed target.

    A batch has at most as many ids as the shop has customers.
    """
    cores = pick_cores()
    # The API runs in this process, where these could point it at someone's own store.
    for name in [name for name in os.environ if name.startswith("FAILSOFT_")]:
        del os.environ[name]
    calls_per_run = {min(size, customers): count for size, count in _CALLS_PER_RUN.items()}
    with cache_folder(cache) as folder:
        workload = shop.prepare(folder, customers)
        cores.pin_to_load_core()
        results = measure(workload, cores, calls_per_run, rounds)
    print_table(
        ["ids in a call", "caller", "median time", "fastest to slowest run", "rows/s", "÷ api"],
        (
            [
                f"{size:,}",
                name,
                f"{1000 * timings.seconds:,.3f} ms",
                f"{1000 * min(timings.medians):,.3f} to {1000 * max(timings.medians):,.3f} ms",
                f"{size / timings.seconds:,.0f}",
                f"{timings.seconds / by_caller['api'].seconds:.2f}",
            ]
            for size, by_caller in results.items()
            for name, timings in by_caller.items()
        ),
    )
    checks = api_checks(results)
    print_checks(checks)
    fail_if_missed(checks)


if __name__ == "__main__":
    run(python_api)

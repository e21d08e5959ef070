"""The benchmarks still run, and their checks catch a wrong answer. Nothing here is timed."""

from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from loadtest import servers, shop
from loadtest.audit import audit
from loadtest.cores import pick_cores
from loadtest.drill import run_drill
from loadtest.faults import FAULTS
from loadtest.open_loop import Exchange
from loadtest.scenarios import Request, Scenario
from loadtest.waiting import LoadTestError
from loadtest.workload import Record, Workload
from loadtest.wrk import wrk_for

OK, MISSING = {"view": {"lookup": "ok"}}, {"view": {"lookup": "not_found"}}


@pytest.fixture(scope="module")
def cores():
    try:
        return pick_cores()
    except LoadTestError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def workload(cores, tmp_path_factory):
    prepared = shop.prepare(tmp_path_factory.mktemp("cache"), customers=500)
    # A busy test machine must not pass for a slow store.
    prepared.workspace.settings_file.write_text("deadline_ms = 2000")
    return prepared


def test_a_comparison_runs_and_finds_every_answer_right(workload, cores):
    scenarios = {"batches-of-1000": Scenario(connections=2, batch=10)}
    comparison = replace(shop.COMPARISON, scenarios=scenarios)
    results = comparison.measure(workload, cores, seconds=1, rounds=1)
    ratio, *answers = comparison.checks(results)
    assert results["batches-of-1000"].keys() == {"failsoft", "usual", "constant"}
    assert ratio.what == "batches-of-1000: throughput, failsoft ÷ usual"
    assert [check.met for check in answers] == [True] * 3


def test_wrk_counts_degraded_answers_and_scores_that_are_slightly_off(workload, cores, tmp_path):
    model = workload.current_model
    off = Workload(tmp_path)
    shifted = {model: [score + 1e-8 for score in workload.record.scores[model]]}
    off.keep(msgspec.structs.replace(workload.record, scores=shifted))
    with (
        workload.on_own_redis() as (deployment, redis),
        servers.failsoft(deployment, cores) as server,
        wrk_for(off, Scenario(connections=2)) as wrk,
    ):
        redis.kill()
        run = wrk.run(server, seconds=1)
    assert run.wrong == run.degraded == run.answered > 0


def test_a_drill_runs_and_finds_the_answers_right_flagged_and_counted(workload, cores):
    outcome = run_drill(FAULTS["flushed"], "failsoft", 100, workload, cores)
    found = outcome.audit
    assert (found.failed, found.wrong, found.misflagged, outcome.miscounted) == (0, 0, 0, 0)
    assert found.outcomes("not_found") == 2 * found.degraded > 0


@pytest.mark.parametrize(
    ("status", "change", "findings"),
    [
        (200, {}, []),
        (500, {}, ["failed"]),
        (None, {}, ["failed"]),
        (200, {"score": 0.25 + 1e-8}, ["wrong", "wrong_and_unflagged"]),
        (200, {"score": None}, ["wrong", "wrong_and_unflagged"]),
        (200, {"id": "b"}, ["wrong", "wrong_and_unflagged"]),
        (200, {"model": "old"}, ["wrong", "wrong_and_unflagged"]),
        (200, {"model": "old", "score": 0.5}, []),
        (200, {"score": 0.5, "degraded": True, "views": MISSING}, ["wrong"]),
        (200, {"views": MISSING}, ["misflagged"]),
        (200, {"degraded": True}, ["misflagged"]),
    ],
)
def test_the_audit_names_what_is_amiss(tmp_path, status, change, findings):
    workload = Workload(tmp_path)
    workload.keep(Record("id", "service", ["a"], {"old": [0.5], "new": [0.25]}, rows={}))
    answer = {"id": "a", "score": 0.25, "degraded": False, "model": "new", "views": OK} | change
    exchange = Exchange(Request(["a"], b""), 7, status=status, chunks=[msgspec.json.encode(answer)])

    found = audit([exchange], workload)

    counts = ("failed", "wrong", "wrong_and_unflagged", "misflagged")
    assert Counter({name: getattr(found, name) for name in counts}) == Counter(findings)
    is_abnormal = status != 200 or change.keys() - {"views"}
    assert found.last_abnormal == (7 if is_abnormal else 0)

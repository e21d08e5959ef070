"""The benchmarks still run, and their checks catch a wrong answer. Nothing here is timed."""

import math
from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from loadtest import million, python_api
from loadtest.compare import COMPARISON
from loadtest.drill import run_drill
from loadtest.drills.faults import FAULTS
from loadtest.harness import servers, shop
from loadtest.harness.audit import Audit, audit
from loadtest.harness.comparison import Target, start_servers
from loadtest.harness.cores import pick_cores
from loadtest.harness.errors import LoadTestError
from loadtest.harness.open_loop import Exchange
from loadtest.harness.python_callers import Call
from loadtest.harness.scenarios import Request, Scenario
from loadtest.harness.server_apis import BentoApi, FeastServeApi, OpenInferenceApi, ServerApi
from loadtest.harness.variant_servers import VARIANTS, plain
from loadtest.harness.workload import Record, Workload
from loadtest.harness.wrk import Run, Runs, open_wrk
from loadtest.soak import SoakResult, run_soak
from loadtest.tail import measure_tail
from loadtest.variants import variant_checks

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
    # A busy test machine must not look like a slow store.
    prepared.workspace.settings_file.write_text("deadline_ms = 2000")
    return prepared


def test_a_comparison_runs_and_finds_every_answer_right(workload, cores):
    names = ["failsoft", "usual-precomputed", "feast-serve", "constant"]
    comparison = replace(
        COMPARISON,
        servers={name: COMPARISON.servers[name] for name in names},
        scenarios={"batches-of-1000": Scenario(connections=2, batch=10)},
    )
    results = comparison.measure(workload, cores, seconds=1, rounds=1)
    ratio, *answers = comparison.checks(results)
    assert list(results["batches-of-1000"]) == names
    assert ratio.what == "batches-of-1000: throughput, failsoft ÷ usual-precomputed"
    assert [check.met for check in answers] == [True] * 3


@pytest.mark.parametrize(
    ("by", "division", "figure", "met"),
    [
        ("throughput", "failsoft ÷ wide", "5", False),
        ("median latency", "quick ÷ failsoft", "8", True),
    ],
)
def test_a_target_is_compared_with_the_best_peer_that_ran(by, division, figure, met):
    figures = {"failsoft": (100, 1), "wide": (20, 30), "quick": (5, 8), "no-peer": (500, 0.1)}
    runs = {
        name: Runs(Scenario(1), [Run(1, rate, rate, 0, median_ms)])
        for name, (rate, median_ms) in figures.items()
    }
    check = Target("load", 8, ["absent", "quick", "wide"], by).check({"load": runs})
    assert (check.what, check.figure, check.met) == (f"load: {by}, {division}", figure, met)
    assert Target("load", 8, ["absent"], by).check({"load": runs}) is None


@pytest.mark.parametrize("error", [0, 1e-8])
def test_each_peers_answer_is_checked_in_its_own_format(workload, error):
    requested_id = workload.record.ids[7]
    score = workload.scores[workload.current_model][requested_id] + error
    scored = {"customer_id": requested_id, "score": score}
    looked_up = {"customer_id": requested_id, **workload.features[requested_id]}
    looked_up["money"] += error
    answers = {
        BentoApi: [scored],
        OpenInferenceApi: {"outputs": [{"name": n, "data": [cell]} for n, cell in scored.items()]},
        FeastServeApi: {
            "metadata": {"feature_names": list(looked_up)},
            "results": [{"values": [cell]} for cell in looked_up.values()],
        },
    }
    for kind, answer in answers.items():
        api = kind(workload)
        [row] = api.parse_rows(msgspec.json.encode(answer))
        assert api.is_correct(row, requested_id) == (not error)


def test_wrk_counts_degraded_answers_and_scores_that_are_slightly_off(workload, cores, tmp_path):
    model = workload.current_model
    off = Workload(tmp_path)
    shifted = {model: [score + 1e-8 for score in workload.record.scores[model]]}
    off.save_record(msgspec.structs.replace(workload.record, scores=shifted))
    with (
        workload.on_own_redis() as (deployment, redis),
        servers.failsoft(deployment, cores) as server,
        open_wrk(Scenario(connections=2)) as wrk,
    ):
        redis.kill()
        run = wrk.run(replace(server, api=ServerApi(off)), seconds=1)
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
def test_the_audit_counts_each_kind_of_bad_answer(tmp_path, status, change, findings):
    workload = Workload(tmp_path)
    workload.save_record(Record("id", "service", ["a"], {"old": [0.5], "new": [0.25]}, rows={}))
    answer = {"id": "a", "score": 0.25, "degraded": False, "model": "new", "views": OK} | change
    exchange = Exchange(Request(["a"], b""), 7, status=status, body=msgspec.json.encode(answer))

    found = audit([exchange], workload)

    counts = ("failed", "wrong", "wrong_and_unflagged", "misflagged")
    assert Counter({name: getattr(found, name) for name in counts}) == Counter(findings)
    is_abnormal = status != 200 or change.keys() - {"views"}
    assert found.last_abnormal == (7 if is_abnormal else 0)


def test_each_variant_answers_as_expected_and_differs_from_the_plain_path(workload, cores):
    names = ["explain", "supplied", "null"]
    setups = {"plain": plain} | {name: VARIANTS[name] for name in names}
    with start_servers(setups, workload, cores) as running, open_wrk(Scenario(2, batch=10)) as wrk:
        runs = wrk.run_alternating(running, seconds=1, rounds=1, warm_up=False)
        ids = workload.record.ids[:20]
        answer = servers.HTTP.post(
            f"{running['plain'].url}/v1/score/batch", json={"customer_id": ids}
        )
    for name, server in running.items():
        rows = server.api.parse_rows(answer.content)
        assert (runs[name].total("failed"), runs[name].total("wrong")) == (0, 0), name
        assert all(map(server.api.is_correct, rows, ids, strict=False)) == (name == "plain"), name


def test_a_variant_misses_below_half_and_a_million_customers_below_four_fifths():
    def with_plain(**rates):
        rates["plain"] = 100
        return {name: Runs(Scenario(1), [Run(1, rate, rate, 0, 1)]) for name, rate in rates.items()}

    checks = [
        *variant_checks({"10": with_plain(explain=50, null=49, sqlite=1)}),
        *million.COMPARISON.checks({"10": with_plain(million=79), "1": with_plain(million=80)}),
    ]
    missed = [check.what for check in checks if not check.met]
    assert missed == ["null, 10: share of plain", "10: throughput, million ÷ plain"]


def test_tail_latency_is_measured_on_correct_answers(workload, cores):
    with start_servers({"failsoft": servers.failsoft}, workload, cores) as running:
        server = running["failsoft"]
        tail = measure_tail(server, server.api.requests(Scenario(1)), 100, 0.5)
    assert tail.abnormal == 0
    assert 0 < tail.ms[50] <= tail.ms[99] < math.inf


def test_a_round_of_the_soak_degrades_answers_and_fails_none(workload, cores):
    result = run_soak(workload, cores, seconds=0.1, rate=100)
    assert [check.what for check in result.checks() if not check.met] == ["rounds"]
    assert result.audit.outcomes("expired") > 0


@pytest.mark.parametrize(("last", "met"), [(104, True), (106, False)])
def test_the_soak_counts_growth_from_the_end_of_its_warm_up(last, met):
    result = SoakResult(1, Audit(), 0, 1, memory=[50, 100, *[99] * 7, last])
    assert result.checks()[-1].met == met


def test_every_python_caller_gets_the_sdks_scores(workload, cores):
    results = python_api.measure(workload, cores, {1: 3, 100: 1}, rounds=1)
    _single, _batch, *answers = python_api.api_checks(results)
    assert list(results[100]) == ["api", "api-async", "http", "sdk", "sdk-precomputed"]
    assert [check.figure for check in answers] == ["0", "0"]


@pytest.mark.parametrize(
    ("seconds", "score", "degraded", "missed"),
    [
        (1, 0.5, 0, []),
        (1.5, 0.5, 0, ["100 ids: time, sdk-precomputed ÷ api"]),
        (2, 0.5, 0, ["1 id: time, http ÷ api", "100 ids: time, sdk-precomputed ÷ api"]),
        (1, 0.5 + 1e-8, 0, ["scores unlike the SDK's"]),
        (1, math.nan, 0, ["scores unlike the SDK's"]),
        (1, 0.5, 1, ["degraded rows"]),
    ],
)
def test_the_python_api_misses_when_slow_wrong_or_degraded(seconds, score, degraded, missed):
    others = {"http": 2, "sdk": 100, "sdk-precomputed": 20}
    timings = {name: python_api.Timings([each]) for name, each in others.items()}
    timings["api"] = python_api.Timings()
    timings["api"].add_run([Call(99, [0.5]), Call(seconds, [score], degraded)], [[0.5]] * 2)
    checks = python_api.api_checks({1: timings, 100: timings})
    assert [check.what for check in checks if not check.met] == missed

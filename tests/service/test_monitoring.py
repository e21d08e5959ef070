from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from tests.running import eventually
from tests.service.site import NOW


def samples(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = (sample for family in families for sample in family.samples if sample.name == name)
    return {tuple(sample.labels.values()): sample.value for sample in found if sample.value}


def logged(caplog, event):
    lines = [record.msg for record in caplog.records if record.name == "failsoft"]
    return [line for line in lines if line["event"] == event]


def test_the_empties_the_metrics_and_the_log_agree(site, caplog):
    with site.serving_chaos(log_interval_seconds=0.1) as client:
        client.batch([1, 2, "distinctive-id"], features={"spend": [424242.5] * 3})
        client.score(1, faults=[{"kind": "timeout", "views": ["orders"]}])
        orders = {"lookups": 4, "empties": {"not_found": 1}, "injected": {"timeout": 1}}
        assert client.empties("orders") == orders
        assert samples(client, "failsoft_lookups_total") == {
            ("orders", "false", "ok"): 2,
            ("orders", "false", "not_found"): 1,
            ("orders", "true", "timeout"): 1,
            ("visits", "false", "ok"): 3,
            ("visits", "false", "not_found"): 1,
        }
        assert samples(client, "failsoft_request_duration_seconds_count") == {
            ("/v1/score",): 1,
            ("/v1/score/batch",): 1,
        }
        eventually(lambda: logged(caplog, "empties"))
        hour = datetime.fromisoformat(client.get("/v1/empties").json()["hours"][-1]["hour"])

    assert timedelta(0) <= datetime.now(UTC) - hour < timedelta(hours=2)
    lines = [line for line in logged(caplog, "empties") if line["feature_view"] == "orders"]
    assert sum(line["empties"].get("not_found", 0) for line in lines) == 1
    assert sum(line["injected"].get("timeout", 0) for line in lines) == 1
    assert "distinctive" not in caplog.text
    assert "424242" not in caplog.text


def test_healthy_traffic_logs_no_empties(site, caplog):
    with site.serving() as client:
        client.batch(range(50))
    assert logged(caplog, "empties") == []


def test_empties_outlive_a_restart_and_metrics_start_again(site):
    for total in (1, 2):
        with site.serving() as client:
            assert samples(client, "failsoft_lookups_total") == {}
            client.score("nobody")
        with site.serving() as client:
            assert client.empties()["empties"] == {"not_found": total}


def test_two_servers_on_one_workspace_share_neither_faults_nor_counts(site):
    with site.serving_chaos() as first, site.serving_chaos() as second:
        first.fault(kind="error")
        assert (first.score(1)["degraded"], second.score(1)["degraded"]) == (True, False)
        assert second.empties() == {"lookups": 1, "empties": {}, "injected": {}}


def test_damaged_counts_are_set_aside_and_do_not_stop_a_start(site):
    counts = site.workspace.state_dir / "serve-0" / "counts.db"
    counts.parent.mkdir(parents=True)
    counts.write_bytes(b"not a database, and long enough to be judged")
    with site.serving() as client:
        client.score(1)
        assert client.empties()["lookups"] == 1
    assert len(list(counts.parent.glob("counts.damaged-*"))) == 1


def test_the_log_hints_at_the_cause_when_nearly_all_lookups_miss(site, caplog):
    site.snapshot()
    with site.serving() as client:
        client.batch(range(1000, 1050))
    assert "failsoft doctor" in logged(caplog, "empties")[0]["hint"]
    assert logged(caplog, "all_rows_expired") == []

    with site.serving(as_of=NOW + timedelta(days=400)) as client:
        client.batch(range(50))
    assert "--as-of 2024-05-31" in logged(caplog, "all_rows_expired")[0]["hint"]
    assert "--as-of" in logged(caplog, "empties")[-1]["hint"]

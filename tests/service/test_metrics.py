"""What Prometheus's functions need of the series."""

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from failsoft.core.schema import Feature
from failsoft.monitoring.health import Health, StoreHealth
from failsoft.monitoring.metrics import Metrics
from tests.service.site import SCHEMA


def health(**stores):
    return Health(True, "model", stores, None, {}, [])


def values(families, name):
    found = (sample for family in families for sample in family.samples if sample.name == name)
    return {tuple(sample.labels.values()): sample.value for sample in found}


def test_every_route_and_status_starts_at_zero_so_that_its_first_rise_shows(site):
    with site.serving() as client:
        families = list(text_string_to_metric_families(client.get("/metrics").text))
        paths = client.get("/openapi.json").json()["paths"]
    routes = [path for path in paths if path.startswith(("/v1/score", "/get-online"))]
    assert values(families, "failsoft_requests_total") == {
        (route, status): 0
        for route in routes
        for status in [*paths[route]["post"]["responses"], "500"]
    }
    counts = values(families, "failsoft_request_duration_seconds_count")
    assert counts == {(route,): 0 for route in routes}


def test_unseen_categories_start_at_zero_for_each_text_feature():
    schema = msgspec.structs.replace(SCHEMA, request_inputs=(Feature("plan", "string"),))
    families = Metrics({}, health(), schema).collect()
    assert values(families, "failsoft_unseen_categories_total") == {("plan",): 0}


def test_one_workers_single_failure_does_not_hide_anothers_open_breaker():
    failed_once = health(redis=StoreHealth("closed", "no reply", False))
    opened = health(redis=StoreHealth("open", "no reply", False))
    for own, other in ((failed_once, opened), (opened, failed_once)):
        families = Metrics({}, own.worst_of([other]), SCHEMA).collect()
        assert values(families, "failsoft_breaker_open") == {("redis",): 1}

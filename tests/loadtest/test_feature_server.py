"""The rows of the benchmark of features, and its check of answers."""

import msgspec
import pytest
from feast import FeatureStore
from feast.feature_server_utils import convert_response_to_dict

from loadtest.feature_server import FeaturesApi
from loadtest.harness.feature_rows import PORT_VARIABLE, SERVICES, FeatureRows


@pytest.mark.parametrize("precomputed", [False, True])
def test_feast_reads_the_dump_and_one_wrong_value_is_caught(tmp_path, monkeypatch, precomputed):
    rows = FeatureRows(tmp_path, 100)
    rows._write_store(precomputed)
    with rows.in_redis(precomputed) as server:
        monkeypatch.setenv(PORT_VARIABLE, str(server.port))
        store = FeatureStore(str(rows.repo(precomputed)))
        for name in SERVICES:
            api, service = FeaturesApi(rows, name), store.get_feature_service(name)
            read = store.get_online_features(service, {api.id_field: [3, 9]})
            answer = convert_response_to_dict(read.proto)
            assert all(it["is_right"] for it in api.parse_rows(msgspec.json.encode(answer)))
            answer["results"][-1]["values"][1] = None
            assert not any(it["is_right"] for it in api.parse_rows(msgspec.json.encode(answer)))

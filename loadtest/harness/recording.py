"""Record the expected scores with only Feast's SDK and scikit-learn, and dump Redis's rows."""

from collections.abc import Sequence

import redis
from feast import FeatureStore

from failsoft.model.manifest import Model
from failsoft.store.config import load_feast_config
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import load_settings
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness.workload import Record


def record(
    workspace: Workspace,
    server: PrivateRedis,
    models: Sequence[Model],
    *,
    feature_service: str,
    ids: list[str],
) -> Record:
    """Score every id with each model, and return the scores with the rows.

    `server` holds the workspace's rows. The last of `models` is the current one.
    """
    id_field = models[-1].manifest.schema.keys[0].name
    config = load_feast_config(workspace, load_settings(workspace, redis_url=server.url))
    store = FeatureStore(str(config.repo_path), config)
    service = store.get_feature_service(feature_service)
    features = store.get_online_features(service, {id_field: ids}).to_df()
    scores = {
        model.manifest.id: model.pipeline.predict_proba(features)[:, 1].tolist() for model in models
    }
    return Record(id_field, feature_service, ids, scores, dump_rows(server))


def dump_rows(server: PrivateRedis) -> dict[bytes, bytes]:
    """Return the result of Redis's DUMP for every key."""
    with redis.Redis.from_url(server.url) as client, client.pipeline(transaction=False) as dumps:
        keys = sorted(client.scan_iter(count=10_000))
        for key in keys:
            dumps.dump(key)
        return dict(zip(keys, dumps.execute(), strict=True))

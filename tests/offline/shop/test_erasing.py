import io
import shutil

import pandas as pd
import pytest

from failsoft.chaos.faults import Fault
from failsoft.chaos.registry import FaultRegistry
from failsoft.errors import ModelError, WorkspaceError
from failsoft_offline.jobs.forgetting import Erased
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.ingestion import Choices, ingest, ingest_frame
from failsoft_offline.shop.layout import store_at
from failsoft_offline.shop.materializing import materialize
from failsoft_offline.shop.training import train
from loadtest.harness.shop_builder import make_shop
from tests.offline.commands import forget
from tests.offline.shop.shops import (
    features_of,
    files_of,
    in_snapshot,
    lines_of,
    online,
    redis_contents,
)

GONE = "zq-distinctive-7731"


def traces(shop, redis_server):
    """Where the id is, even compressed."""
    found = {
        path.name: pd.read_parquet(io.BytesIO(content)).to_csv().encode() + content
        if content.startswith(b"PAR1")
        else content
        for path, content in files_of(shop.workspace.root).items()
    }
    found["redis"] = repr(redis_contents(redis_server)).encode()
    return {name for name, content in found.items() if GONE.encode() in content}


def test_no_trace_is_left_even_after_the_same_export(shop, simulated, store_url, redis_server):
    lines = simulated.replace({"customer": {"12349": GONE}})
    shop = make_shop(shop.workspace.root, lines, redis_url=store_url, model="logistic")
    others = features_of(shop).drop(GONE)
    served = shop.workspace.state_dir / "serve-0" / "run" / "snapshot-1.arrow"
    served.parent.mkdir(parents=True)
    shutil.copy(shop.workspace.snapshot_file, served)
    (shop.workspace.root / ".failsoft-scratch").mkdir()
    for left_by_a_kill in (
        ".failsoft-scratch/export.parquet",
        ".order_lines.parquet.0123abcd.draft",
    ):
        shutil.copy(shop.orders_file, shop.workspace.root / left_by_a_kill)
    assert ("redis" if store_url else "online.db") in traces(shop, redis_server)

    erased = forget(shop.workspace, shop.settings, [GONE, GONE, "stranger"])

    assert erased == Erased(ids=2, customers=1, lines=(lines["customer"] == GONE).sum())
    assert not served.exists()
    for _ in range(2):
        assert not traces(shop, redis_server)
        assert in_snapshot(shop, [GONE, *others.index]).equals(others)
        assert online(shop, [GONE, *others.index]).dropna().equals(others)
        ingest_frame(shop, lines, Choices(replace=True))
        train(shop, "logistic")
        materialize(shop)


def test_an_earlier_store_and_a_pending_departure_are_erased_too(shop, simulated, redis_server):
    lines = simulated.replace({"customer": {"12349": GONE}})
    shop = make_shop(shop.workspace.root, lines, model=None)
    ingest_frame(shop, simulated, Choices(replace=True, online_store=store_at(redis_server.url)))
    assert traces(shop, redis_server) == {"online.db", "departed_customers.parquet"}
    forget(shop.workspace, shop.settings, [GONE])
    assert not traces(shop, redis_server)


def test_the_last_customer_can_be_forgotten(shop, simulated):
    shop = make_shop(shop.workspace.root, simulated.query("customer == '12349'"), model=None)
    assert forget(shop.workspace, shop.settings, ["12349"]).customers == 1
    assert in_snapshot(shop, ["12349"]).empty
    assert materialize(shop).customers == 0
    with pytest.raises(ModelError, match="has none"):
        train(shop)


def test_an_id_is_forgotten_as_an_export_would_spell_it(shop, tmp_path):
    ingest_frame(shop, lines_of(*[(each, "2024-01-05", "1", 1.0) for each in "12"]))
    assert forget(shop.workspace, shop.settings, ["1\r", "Ann@Example.com"]).customers == 1
    export = tmp_path / "orders.csv"
    export.write_text(
        "Email,Date,Amount\nANN@example.com,2024-01-05,5\nbo@example.com,2024-01-05,5"
    )
    ingest(shop, export, ExportOptions(), Choices(replace=True))
    assert list(features_of(shop).index) == ["bo@example.com"]


def test_damaged_features_do_not_keep_a_customer_in_the_store(shop, redis_server):
    lines = lines_of((GONE, "2024-01-05", "1", 1.0))
    shop = make_shop(shop.workspace.root, lines, redis_url=redis_server.url, model=None)
    shop.features_file.write_text(GONE)
    with pytest.raises(WorkspaceError, match="failsoft ingest"):
        forget(shop.workspace, shop.settings, [GONE])
    assert not traces(shop, redis_server)


def test_faults_that_list_the_customer_end(shop, redis_server):
    ingest_frame(shop, lines_of((GONE, "2024-01-05", "1", 1.0)))
    running = shop.workspace.state_dir / "serve-0" / "run"
    running.mkdir(parents=True)
    chaos = FaultRegistry(running)
    for ids in ([GONE, 1], [{"customer_id": GONE}]):
        chaos.add(Fault(kind="timeout", ids=ids))
    other = chaos.add(Fault(kind="timeout", ids=[1]))
    forget(shop.workspace, shop.settings, [GONE])
    assert chaos.active() == [other]
    assert not traces(shop, redis_server)

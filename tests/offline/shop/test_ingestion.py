import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

from failsoft.errors import SettingsError, WorkspaceError
from failsoft.workspace.forgotten import Forgotten
from failsoft.workspace.paths import Facts
from failsoft_offline.applications import shop_for
from failsoft_offline.shop import merging
from failsoft_offline.shop.exports import ExportOptions
from failsoft_offline.shop.ingestion import Choices, ingest, ingest_frame
from failsoft_offline.shop.layout import Shop, store_at
from failsoft_offline.shop.orders import Orders, write_orders
from failsoft_offline.shop.training import load_history
from failsoft_offline.tabular.errors import TableError
from tests.offline.shop.shops import features_of, files_of, lines_of, utc

ONE = lines_of(("a", "2024-01-05 10:00", "1", 10.0))

an_export = st.lists(
    st.fixed_dictionaries(
        {
            "part": st.integers(0, 1),
            "customer": st.sampled_from("bc"),
            "time": st.sampled_from([utc(f"2024-01-0{at}") for at in ("1T09", "1T17", "2T09")]),
            "order": st.sampled_from("12"),
            "amount": st.integers(-3, 9).map(float),
            "cancelled": st.sampled_from([False, False, False, True]),
        }
    ),
    min_size=1,
    max_size=8,
)


def replaces(later, line):
    same_order = all(later[name] == line[name] for name in ("customer", "order"))
    same_kind = later["cancelled"] or (later["amount"] < 0) == (line["amount"] < 0)
    return same_order and same_kind and later["time"].date() == line["time"].date()


@settings(max_examples=25)
@given(st.lists(an_export, min_size=1, max_size=3))
def test_an_order_seen_again_replaces_its_earlier_copy(exports):
    expected = []
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop.at(Path(folder))
        ingest_frame(shop, ONE)
        for export in exports:
            ingest_frame(shop, pd.DataFrame(export))
            for part in (0, 1):
                new = [line for line in export if line["part"] == part]
                expected = [old for old in expected if not any(replaces(n, old) for n in new)]
                expected += [line for line in new if not line["cancelled"]]
        stored = pd.read_parquet(shop.orders_file).query("customer != 'a'")
    facts = ("customer", "order", "amount")
    assert sorted(stored[list(facts)].itertuples(index=False, name=None)) == sorted(
        tuple(line[name] for name in facts) for line in expected
    )


def test_nightly_files_and_a_full_export_give_the_same_features(tmp_path, simulated, monkeypatch):
    full, nightly = Shop.at(tmp_path / "full"), Shop.at(tmp_path / "nightly")
    ingest_frame(full, simulated)
    monkeypatch.setattr(merging, "GROUP_LINES", 100)
    day = simulated["time"].dt.floor("D")
    ingest_frame(nightly, simulated[day <= utc("2025-12-29")])
    for night in ("2025-12-29", "2025-12-31", "2025-12-30"):
        ingest_frame(nightly, simulated[day == utc(night)])
    assert pq.read_metadata(nightly.orders_file).num_row_groups > 20
    assert features_of(nightly).equals(features_of(full))
    assert load_history(nightly).rows.equals(load_history(full).rows)


def test_a_dask_cluster_gives_the_same_features(shop, simulated, monkeypatch):
    monkeypatch.setattr(merging, "GROUP_LINES", 1000)
    ingest_frame(shop, simulated)
    features, history = features_of(shop), load_history(shop)
    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        ingest_frame(shop, simulated, Choices(replace=True, scheduler=address))
        assert features_of(shop).equals(features)
        assert load_history(shop, scheduler=address).rows.equals(history.rows)
        done = cluster.scheduler.n_tasks
        assert done >= 2 * pq.read_metadata(shop.orders_file).num_row_groups


def test_an_address_that_is_no_scheduler_is_named(shop):
    with pytest.raises(SettingsError, match="No Dask scheduler answers at nonsense://"):
        ingest_frame(shop, ONE, Choices(scheduler="nonsense://127.0.0.1"))


def test_the_as_of_date_is_the_next_midnight_or_now(shop):
    assert ingest_frame(shop, ONE).as_of == shop.as_of == utc("2024-01-06")
    started = datetime.now(UTC)
    later = lines_of(("b", (started + timedelta(hours=1)).isoformat(), "2", 1.0))
    assert abs(ingest_frame(shop, later).as_of - started) < timedelta(minutes=5)
    assert list(features_of(shop).index) == ["a"]
    ingest_frame(shop, ONE, Choices(as_of=utc("2024-01-07T10:00")))
    assert features_of(shop).loc["a", "recency_days"] == 2


@pytest.mark.parametrize(
    ("lines", "choices", "cause"),
    [
        (ONE, Choices(as_of=utc("2024-01-05T10:00")), "No order line is dated before"),
        (ONE.assign(cancelled=True), Choices(), "without any order line"),
        (ONE[:0], Choices(replace=True), "without any order line"),
    ],
)
def test_a_refused_ingest_changes_nothing(shop, lines, choices, cause):
    ingest_frame(shop, ONE)
    before = files_of(shop.workspace.root)
    with pytest.raises(TableError, match=cause):
        ingest_frame(shop, lines, choices)
    assert files_of(shop.workspace.root) == before


def test_options_are_remembered_and_ids_may_not_change_their_kind(shop, tmp_path):
    def ingest_text(row, options=None, **choices):
        (tmp_path / "orders.csv").write_text(f"Wer,Date,Amount\n{row}\n")
        ingest(shop, tmp_path / "orders.csv", options or ExportOptions(), Choices(**choices))

    first = ExportOptions(columns={"customer": "Wer"}, timezone="Asia/Tokyo")
    ingest_text("Ann@Example.com,2024-01-05 21:00,10", first)
    ingest_text("ANN@example.com,2024-01-06 21:00,5")
    ingest_text("")
    ann = features_of(shop).loc["ann@example.com"]
    assert (ann["money"], ann["recency_days"]) == (15, 0.5)
    with pytest.raises(TableError, match="--replace"):
        ingest_text("17,2024-01-07 21:00,5")
    ingest_text("B17,2024-01-07 21:00,5", replace=True)
    assert list(features_of(shop).index) == ["B17"]


@pytest.mark.parametrize("place", [0.5, 1])
def test_damaged_lines_are_reported_and_replace_repairs_them(shop, simulated, place):
    ingest_frame(shop, simulated)
    content = bytearray(shop.orders_file.read_bytes())
    content[int(place * len(content)) - 1] ^= 1
    shop.orders_file.write_bytes(content)
    with pytest.raises(WorkspaceError, match=r"damaged.*--replace"):
        ingest_frame(shop, ONE)
    assert ingest_frame(shop, ONE, Choices(replace=True)).lines == 1


def test_somebody_elses_feast_repo_is_not_overwritten(shop):
    shop.repo.mkdir(parents=True)
    with pytest.raises(WorkspaceError, match="is not failsoft's"):
        ingest_frame(shop, ONE)
    assert not files_of(shop.workspace.root)


@pytest.mark.parametrize(
    ("command", "instead"),
    [
        ("ingest", "failsoft snapshot"),
        ("train", "failsoft adopt"),
        ("materialize", "feast materialize"),
    ],
)
def test_an_adopted_workspace_says_what_to_run_instead(shop, command, instead):
    shop.workspace.record(Facts(kind="adopted"))
    with pytest.raises(WorkspaceError, match=instead):
        shop_for(command, shop.workspace.root)


@pytest.mark.parametrize(
    "url", ["redis://me:hunter%2C2@127.0.0.1:1/3", "rediss://127.0.0.1:1?ssl_password=hunter2"]
)
def test_no_password_is_written(shop, url):
    ingest_frame(shop, ONE, Choices(online_store=store_at(url)))
    everything = b"".join(files_of(shop.workspace.root).values())
    assert b"password=${FAILSOFT_REDIS_" in everything
    assert b"hunter" not in everything


def test_only_replace_accepts_another_currency(shop, tmp_path):
    def ingest_in(currency, **choices):
        export = tmp_path / "orders.csv"
        export.write_text(f"Customer,Date,Amount,Currency\na,2024-01-05,10,{currency}\n")
        ingest(shop, export, ExportOptions(), Choices(**choices))

    ingest_in("EUR")
    with pytest.raises(TableError, match="USD"):
        ingest_in("USD")
    ingest_in("USD", replace=True)
    ingest_in("USD")
    with pytest.raises(TableError, match="EUR"):
        ingest_in("EUR")


def test_a_demo_remembers_nothing_of_the_last_export(shop, tmp_path):
    export = tmp_path / "orders.csv"
    export.write_text("Customer,Date,Amount\na,2024-01-05 18:00,10\n")
    for options in (ExportOptions(timezone="Asia/Tokyo"), ExportOptions()):
        ingest(shop, export, options, Choices(replace=True, kind="demo"))
    assert features_of(shop)["recency_days"].tolist() == [0.25]


def test_other_files_in_the_folder_are_left_alone(shop):
    notes = shop.workspace.root / ".scratch" / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    shop.workspace.snapshot_file.write_text("mine too")
    with pytest.raises(WorkspaceError, match=r"snapshot\.arrow is not failsoft's"):
        ingest_frame(shop, ONE)
    shop.workspace.snapshot_file.unlink()
    ingest_frame(shop, ONE)
    assert notes.read_text() == "mine"


def test_a_folder_that_cannot_be_written_to_is_named(shop, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WorkspaceError, match=r"is a file.*--dir"):
        Shop.at(tmp_path / "file")
    # Unlike a mode, this stops root too.
    (shop.workspace.root / ".lock").mkdir(parents=True)
    with pytest.raises(WorkspaceError, match="a user who may write there"):
        ingest_frame(shop, ONE)


@pytest.mark.parametrize(
    ("options", "more"),
    [
        (ExportOptions(timezone="Asia/Tokyo"), ""),
        (ExportOptions(timezone="Asia/Tokyo"), "b,y,2024-01-09,2024-01-09,3\n"),
        (ExportOptions(columns={"customer": "Konto"}), ""),
        (ExportOptions(columns={"time": "Bezahlt"}), ""),
    ],
)
def test_a_corrected_option_does_not_count_orders_twice(shop, tmp_path, options, more):
    export = tmp_path / "orders.csv"
    text = "Customer,Konto,Date,Bezahlt,Amount\na,x,2024-01-05 18:00,2024-01-07 09:00,10\n"
    export.write_text(text)
    ingest(shop, export, ExportOptions(), Choices())
    export.write_text(text + more)
    with pytest.raises(TableError, match=r"1 of the stored lines would count twice.*--replace"):
        ingest(shop, export, options, Choices())
    for choices in (Choices(replace=True), Choices()):
        ingest(shop, export, options, choices)
        assert features_of(shop)["money"].iloc[0] == 10


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Customer,Konto,Order,Nr,Date,Bezahlt", ExportOptions(columns={"order": "Nr"})),
        ("Customer,Konto,Order,Nr,Date,Bezahlt", ExportOptions(columns={"order": ""})),
        ("Customer,Konto,Order,Nr,Date,Bezahlt", ExportOptions(columns={"time": "Bezahlt"})),
        ("Customer,Konto,Order,Nr,Date,Bezahlt", ExportOptions(columns={"customer": "Konto"})),
        ("Customer,Konto,Order,Nr,Date,Bezahlt", ExportOptions(date_order="mdy")),
        ("Customer,Konto,Order,Order ID,Date,Bezahlt", ExportOptions()),
        ("Customer,Konto,Order,Nr,Erstellt,Paid at", ExportOptions()),
    ],
)
def test_a_later_export_that_is_read_another_way_does_not_count_orders_twice(
    shop, tmp_path, header, options
):
    export = tmp_path / "orders.csv"
    old, new = "a,x,1,91,02/01/2024,03/01/2024,10\n", "a,x,2,92,04/04/2024,05/05/2024,10\n"
    export.write_text(f"Customer,Konto,Order,Nr,Date,Bezahlt,Amount\n{old}")
    ingest(shop, export, ExportOptions(date_order="dmy"), Choices())
    export.write_text(f"{header},Amount\n{old}{new}")
    options = msgspec.structs.replace(options, date_order=options.date_order or "dmy")
    with pytest.raises(TableError, match=r"1 of the stored lines would count twice.*--replace"):
        ingest(shop, export, options, Choices())
    export.write_text(f"{header},Amount\n{new}")
    ingest(shop, export, options, Choices())
    assert features_of(shop)["money"].sum() == 20


def test_orders_stored_without_numbers_do_not_count_again_some_nights_later(shop, tmp_path):
    export = tmp_path / "orders.csv"
    old, new = "a,1,2024-01-05,10\n", "a,2,2024-01-09,10\n"
    for header, lines in (("Nr", old), ("Order", new)):
        export.write_text(f"Customer,{header},Date,Amount\n{lines}")
        ingest(shop, export, ExportOptions(), Choices())
    export.write_text(f"Customer,Order,Date,Amount\n{old}{new}")
    with pytest.raises(TableError, match="1 of the stored lines would count twice"):
        ingest(shop, export, ExportOptions(), Choices())
    assert features_of(shop)["money"].sum() == 20


def test_other_ids_for_the_same_orders_are_noticed_without_a_flag(shop, tmp_path):
    export = tmp_path / "orders.csv"
    export.write_text("Customer ID,Order,Date,Amount\n7,1,2024-01-05,10\n")
    ingest(shop, export, ExportOptions(), Choices())
    export.write_text("Customer Name,Order,Date,Amount\nAnn,1,2024-01-05,10\n")
    with pytest.raises(TableError, match="another customer column"):
        ingest(shop, export, ExportOptions(), Choices())


def test_two_tills_without_order_numbers_may_sell_the_same_thing_on_one_day(shop, tmp_path):
    export = tmp_path / "orders.csv"
    export.write_text("Customer,Date,Amount\na,2024-01-05,10\n")
    ingest(shop, export, ExportOptions(), Choices())
    # Under another header, this may be the stored order with another kind of id.
    export.write_text("Client,Date,Amount\nb,2024-01-05,10\n")
    with pytest.raises(TableError, match="give the file the earlier headers"):
        ingest(shop, export, ExportOptions(), Choices())
    export.write_text("Customer,Date,Amount\nb,2024-01-05,10\n")
    ingest(shop, export, ExportOptions(), Choices())
    assert features_of(shop)["money"].tolist() == [10, 10]


@pytest.mark.parametrize("options", [ExportOptions(), ExportOptions(timezone="Europe/Paris")])
def test_a_forgotten_customers_lines_do_not_pass_for_doubled_ones(shop, tmp_path, options):
    export = tmp_path / "orders.csv"
    export.write_text("Customer,Order,Date,Amount\na,1,2024-01-05,10\nb,2,2024-01-05,10\n")
    ingest(shop, export, ExportOptions(), Choices())
    forgotten = Forgotten.of(shop.workspace)
    forgotten.add("customer_id", ["b"])
    forgotten.save(shop.workspace)
    # As in a workspace that has not recorded the header of its order numbers.
    orders = Orders(shop.orders_file)
    reading = msgspec.structs.replace(orders.summary.reading, order_header="")
    write_orders(shop.orders_file, list(orders.groups("Reading")), reading, forgotten)
    ingest(shop, export, options, Choices())
    assert features_of(shop)["money"].tolist() == [10]


def test_a_new_time_zone_is_taken_where_orders_are_still_recognized(shop, tmp_path):
    export = tmp_path / "orders.csv"
    export.write_text("Customer,Order,Date,Amount\na,1,2024-01-05 21:00,10\n")
    for options in (ExportOptions(), ExportOptions(timezone="Asia/Tokyo")):
        ingest(shop, export, options, Choices())
    assert features_of(shop)[["money", "recency_days"]].to_numpy().tolist() == [[10, 0.5]]

"""A shop's commands, called through the real command line but without a process each."""

import csv
import io

import joblib
import pandas as pd
import pytest
from typer.testing import CliRunner

import failsoft_cli.commands.copies
import failsoft_cli.commands.models
import failsoft_cli.commands.shop  # noqa: F401 - Each registers its commands.
from failsoft.errors import SettingsError, WorkspaceError
from failsoft.model.repository import current_manifest
from failsoft.workspace.paths import Facts, Workspace
from failsoft_cli.app import app
from failsoft_offline.shop.features import FEATURES
from failsoft_offline.shop.online_store import delete_from_sqlite
from failsoft_offline.shop.simulation import simulate

ODD_IDS = {"12350": "=1+1", "12351": "@home", "12352": "0012352", "12353": "Zoë"}


def run(root, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--dir", root], catch_exceptions=False)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "orders.csv"
    simulate(300).replace({"customer": ODD_IDS}).to_csv(path, index=False)
    return path


@pytest.fixture
def root(export, tmp_path):
    assert "features for 300 customers as of 2026-01-01." in run(tmp_path, "ingest", export).stdout
    assert "most recent first" in run(tmp_path, "train", "--model", "logistic").stdout
    return tmp_path


def test_the_next_commands_name_the_same_workspace(export, tmp_path):
    place = f"--dir '{tmp_path}/my shop'"
    assert run(tmp_path / "my shop", "ingest", export).stdout.endswith(
        f"Next: `failsoft train {place}`, then `failsoft materialize {place}`.\n"
    )


def test_score_ranks_every_customer_safely_for_a_spreadsheet(root):
    assert run(root, "score", "--out", root / "all.csv").exit_code == 0
    rows = pd.read_csv(root / "all.csv", dtype={"customer_id": str})
    assert list(rows) == ["customer_id", "rank", "score", *FEATURES]
    assert rows["rank"].tolist() == list(range(1, 301))
    assert rows["score"].is_monotonic_decreasing
    pipeline = joblib.load(root / "model" / "pipeline.joblib")
    assert rows["score"].to_numpy() == pytest.approx(pipeline.predict_proba(rows)[:, 1], abs=1e-9)
    assert {"'=1+1", "'@home", "0012352", "Zoë"} <= set(rows["customer_id"])
    assert (root / "all.csv").read_text().startswith("\N{BYTE ORDER MARK}")
    for top, count in (("20%", 60), ("7", 7), ("0.01%", 1), ("999", 300)):
        printed = run(root, "score", "--top", top).stdout.lstrip("\N{BYTE ORDER MARK}")
        ids = [row["customer_id"] for row in csv.DictReader(io.StringIO(printed))]
        assert ids == rows["customer_id"].tolist()[:count]
    for top in ("0", "0.2", "120%", "many"):
        with pytest.raises(SettingsError, match="--top"):
            run(root, "score", "--top", top)


def test_score_on_an_adopted_repo_reads_its_store_and_flags_fallbacks(root, monkeypatch):
    run(root, "materialize")
    expected = pd.read_csv(io.BytesIO(run(root, "score").stdout_bytes), dtype={"customer_id": str})
    Workspace(root).record(Facts(kind="adopted"))
    delete_from_sqlite(root / "feature_repo" / "data" / "online.db", ["12349"], 3, scrub=False)
    monkeypatch.setenv("FAILSOFT_AS_OF", "2026-01-01")
    printed = run(root, "score")
    rows = pd.read_csv(io.BytesIO(printed.stdout_bytes), dtype={"customer_id": str})
    pd.testing.assert_frame_equal(rows[list(expected)], expected)
    assert rows.loc[rows["degraded"], "customer_id"].tolist() == ["12349"]
    assert "1 row needed a fallback" in printed.stderr


def test_rollback_puts_the_previous_model_back(root):
    first = current_manifest(root / "model").id
    run(root, "train", "--gaps", "view:20%", "--fill", "indicator", "--force")
    assert current_manifest(root / "model").indicator
    assert first in run(root, "rollback").stdout
    assert current_manifest(root / "model").id == first


def test_forget_tells_a_customer_from_a_typo(root):
    assert "Wrote 300 customers to sqlite" in run(root, "materialize").stdout
    said = run(root, "forget", "=1+1", "12352").stdout
    assert "Erased 1 customer," in said
    assert "1 id had no order lines" in said
    assert "299 rows of customer_history" in run(root, "snapshot").stdout


@pytest.mark.parametrize("date", ["2025-06-01T02:00+02:00", "2025-06-01", "20250601"])
def test_dates_are_utc_unless_they_carry_an_offset(export, tmp_path, date):
    assert "as of 2025-06-01." in run(tmp_path, "ingest", export, "--as-of", date).stdout


@pytest.mark.parametrize("date", ["1/6/2025", "9999-12-31"])
def test_other_dates_are_refused(export, tmp_path, date):
    refusal = run(tmp_path, "ingest", export, "--as-of", date)
    assert refusal.exit_code == 2
    assert "is not a date" in refusal.stderr


@pytest.mark.parametrize(
    "command", ["train", "rollback", "materialize", "snapshot", "score", "forget 1"]
)
def test_a_missing_workspace_is_reported_and_not_made(tmp_path, command):
    with pytest.raises(WorkspaceError, match="failsoft ingest"):
        run(tmp_path / "typo", *command.split())
    assert not (tmp_path / "typo").exists()


def test_score_replaces_a_list_whole_and_keeps_who_may_read_it(root):
    out = root / "lists" / "call.csv"
    run(root, "score", "--top", 3, "--out", out)
    out.chmod(0o600)
    with out.open() as being_read:
        run(root, "score", "--top", 1, "--out", out)
        assert len(being_read.readlines()) == 4
    assert out.stat().st_mode & 0o777 == 0o600
    assert out.read_bytes() == run(root, "score", "--top", 1, "--out", "-").stdout_bytes

import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from failsoft.core.schema import Feature, Key, Schema, View
from failsoft.errors import FailsoftError
from failsoft.model.manifest import Manifest, Model
from failsoft_offline.adopt.labelled import read_for

FEATURES = (
    Feature("spend"),
    Feature("card", "int64"),
    Feature("plan", "string"),
    Feature("paid", "bool"),
    Feature("seen", "timestamp"),
)
SCHEMA = Schema(
    (Key("id", "string"),), (View("users", ("id",), FEATURES),), tuple(it.name for it in FEATURES)
)
MODEL = Model(
    Manifest(schema=SCHEMA, auto=("reject",), training={"label": "left"}),
    DummyClassifier().fit([[0], [0]], [0, 1]),
)
CLEAN = """spend,card,plan,paid,seen,left
1234.5,1152921504606846977,NA,True,2024-01-31 10:00:00,1
,2,,False,2024-02-01 00:00:00,0
"""


def read(tmp_path, text):
    (tmp_path / "rows.csv").write_text(text)
    return read_for(MODEL, tmp_path / "rows.csv")


def test_each_column_gets_its_features_type(tmp_path):
    labelled = read(tmp_path, CLEAN)
    time = pd.Timestamp("2024-01-31 10:00Z")
    assert labelled.rows.iloc[0].tolist() == [1234.5, 2**60 + 1, "NA", True, time]
    assert labelled.rows["plan"][1] is None
    assert labelled.labels.tolist() == [1, 0]


def test_yes_and_no_spell_the_classes_1_and_0(tmp_path):
    text = CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n")
    assert read(tmp_path, text).labels.tolist() == [1, 0]


def test_the_same_rows_saved_another_way_have_the_same_fingerprint(tmp_path):
    clean = read(tmp_path, CLEAN)
    respelled = read(
        tmp_path,
        "Training rows\n\nLeft;users__spend;Card;Plan;Paid;Seen\n"
        "FALSE;n/a;2;;no;01.02.2024\n;;;;;\n"
        "1,0;1.234,50;1152921504606846977;NA;1;31.01.2024 10:00\n",
    )
    clean.rows.assign(left=clean.labels).to_parquet(tmp_path / "rows.parquet")
    assert respelled.fingerprint == clean.fingerprint
    assert read_for(MODEL, tmp_path / "rows.parquet").fingerprint == clean.fingerprint
    assert read(tmp_path, CLEAN.replace("1234.5", "1234.6")).fingerprint != clean.fingerprint


def test_the_form_of_accents_and_spaces_is_no_part_of_the_fingerprint(tmp_path):
    def saved_with(plan):
        return read(tmp_path, CLEAN.replace("NA", plan))

    clean = saved_with("Café crème")
    assert saved_with("Cafe\u0301\u00a0cre\u0300me").fingerprint == clean.fingerprint
    assert saved_with("Cafe creme").fingerprint != clean.fingerprint
    clean.rows.assign(plan=["Café crème ", ""], left=clean.labels).to_parquet(tmp_path / "rows.pq")
    assert read_for(MODEL, tmp_path / "rows.pq").fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1234.5", "lots", "row 2, spend: 'lots' is not a number"),
        ("1234.5", "inf", "spend"),
        ("1234.5", "1.234", "--decimal point or --decimal comma"),
        ("00:00:00,0", "00:00:00,", "row 3: left is empty"),
        ("00:00:00,0", "00:00:00,Off", r"'Off' is not one of the pipeline's classes \(0, 1\)"),
        ("plan,", "spend,", "2 columns for spend"),
        (CLEAN.partition("\n")[2], "", "no rows under its header"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, old, new, message):
    with pytest.raises(FailsoftError, match=message):
        read(tmp_path, CLEAN.replace(old, new))

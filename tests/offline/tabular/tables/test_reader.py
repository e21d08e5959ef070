from failsoft_offline.tabular.tables import TableReader


def test_any_table_can_be_read_without_orders_in_it(tmp_path):
    (tmp_path / "train.csv").write_text("tenure;plan;churn\n3;basic;1\n;plus;0\n")
    for table in TableReader(tmp_path, recognize=lambda _: 0).tables(tmp_path / "train.csv"):
        [batch] = table.read([0, 2])
    assert table.headers == ["tenure", "plan", "churn"]
    assert [column.to_pylist() for column in batch.columns] == [["3", ""], ["1", "0"]]

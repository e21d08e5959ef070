import msgspec

from failsoft_offline.tabular.options import TableOptions


def test_the_read_as_of_an_older_manifest_still_loads():
    stored = {"date_order": "mdy", "decimal": "comma", "encoding": "cp1251", "statuses": {}}
    expected = TableOptions(date_order="mdy", decimal="comma", encoding="cp1251")
    assert msgspec.convert(stored, TableOptions) == expected

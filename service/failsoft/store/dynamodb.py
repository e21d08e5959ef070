"""Reads DynamoDB directly. Feast's driver takes a throttled key for a missing row."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import batched
from typing import Any

import boto3
import mmh3
from botocore.config import Config
from botocore.exceptions import ClientError
from feast.repo_config import RepoConfig
from feast.utils import make_tzaware

from failsoft.core.schema import Ids, Schema
from failsoft.store.cell_tables import UNREADABLE, CellTables, StoredCell
from failsoft.store.reader import Rows
from failsoft.store.threaded_reader import Query, ThreadedReader

_Address = tuple[str, str]
"""A table's name and an entity id."""
_Item = dict[str, Any]

_ATTEMPTS = 2
"""For the keys that DynamoDB leaves out. Backing off and trying again would miss the deadline."""
_THROTTLED = (
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ThrottlingException",
)


class _Client:
    def __init__(self, config: RepoConfig) -> None:
        self._store = store = config.online_store
        self._client = boto3.Session().client(
            "dynamodb",
            region_name=store.region,
            endpoint_url=store.endpoint_url,
            config=Config(
                connect_timeout=store.connect_timeout,
                read_timeout=store.read_timeout,
                retries={"mode": "standard", "total_max_attempts": 1},
            ),
        )

    def close(self) -> None:
        self._client.close()

    def get_items(self, addresses: list[_Address]) -> tuple[dict[_Address, _Item], set[_Address]]:
        """The items that exist, and the addresses for which DynamoDB gave no answer."""
        items: dict[_Address, _Item] = {}
        for _ in range(_ATTEMPTS):
            pages, addresses = batched(addresses, self._store.batch_size, strict=False), []
            for response in map(self._get_page, pages):
                for table, found in response.get("Responses", {}).items():
                    items |= {(table, item["entity_id"]["S"]): item for item in found}
                for table, left in response.get("UnprocessedKeys", {}).items():
                    addresses += [(table, key["entity_id"]["S"]) for key in left["Keys"]]
        return items, set(addresses)

    def _get_page(self, addresses: tuple[_Address, ...]) -> Any:
        request: dict[str, Any] = {}
        for table, entity_id in addresses:
            blank = {"Keys": [], "ConsistentRead": self._store.consistent_reads}
            request.setdefault(table, blank)["Keys"].append({"entity_id": {"S": entity_id}})
        try:
            return self._client.batch_get_item(RequestItems=request)
        except ClientError as error:
            if _code_of(error) not in _THROTTLED:
                raise
            # It says so when every key is throttled. One hot key must not open the breaker.
            return {"UnprocessedKeys": request}


class DynamodbReader(ThreadedReader[_Client]):
    def _new_driver(self) -> _Client:
        return _Client(self._config)

    def _query_for(self, schema: Schema) -> Query[_Client]:
        project, template = self._config.project, self._config.online_store.table_name_template
        names = [template.format(project=project, table_name=view.table) for view in schema.views]
        return partial(_read, CellTables(schema, self._config), names)

    def _cause_of(self, error: Exception) -> str:
        if isinstance(error, ClientError):
            return f"DynamoDB raised {_code_of(error)}"
        return super()._cause_of(error)


def _read(tables: CellTables, names: list[str], ids: Ids, client: _Client) -> Rows:
    keys = [[mmh3.hash_bytes(key).hex() for key in own] for own in tables.keys(ids)]
    wanted = [
        (view, (names[view], key))
        for view, group in enumerate(tables.groups)
        for key in keys[group]
    ]
    # DynamoDB refuses a key that comes twice.
    items, throttled = client.get_items(list(dict.fromkeys(address for _, address in wanted)))
    cells: list[StoredCell[str]] = []
    for view, address in wanted:
        if address in items:
            cells += _cells(view, address[1], items[address])
        elif address in throttled:
            cells.append((view, address[1], "", None, UNREADABLE))
    return tables.rows(keys, cells)


def _cells(view: int, key: str, item: _Item) -> Iterator[StoredCell[str]]:
    try:
        time = make_tzaware(datetime.fromisoformat(item["event_ts"]["S"])).timestamp()
        yield view, key, "", None, time  # The row exists, even if it has no values.
        for name, value in item["values"]["M"].items():
            yield view, key, name, value["B"], time
    except KeyError, ValueError:
        yield view, key, "", None, UNREADABLE


def _code_of(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))

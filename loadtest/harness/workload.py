"""A workload: a workspace, its rows in Redis, and the expected score of every id."""

import shutil
import socket
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import hiredis
import msgspec
import yaml

from failsoft.features.snapshot import Snapshot
from failsoft.files.atomic import replace_bytes
from failsoft.model.repository import current_manifest
from failsoft.workspace.paths import Workspace
from failsoft_offline.jobs.private_redis import PrivateRedis
from loadtest.harness.errors import LoadTestError
from loadtest.harness.report import progress
from loadtest.harness.topologies import Topology, single

_OK = b"+OK\r\n"


class Record(msgspec.Struct, frozen=True):
    """The ids, expected scores and rows of a workload. It is stored in the cache folder."""

    id_field: str
    feature_service: str
    ids: list[str]
    scores: dict[str, list[float]]
    """By model, oldest first, then in the order of `ids`."""
    rows: dict[bytes, bytes]
    """What Redis's DUMP gives for each key."""


@dataclass(frozen=True)
class Workload:
    """A folder that is prepared once, and only read from then on."""

    folder: Path

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.folder / "workspace")

    @cached_property
    def record(self) -> Record:
        return msgspec.msgpack.decode(self._record_file.read_bytes(), type=Record)

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """By model, then by id."""
        ids = self.record.ids
        return {
            model: dict(zip(ids, scores, strict=True))
            for model, scores in self.record.scores.items()
        }

    @cached_property
    def keys(self) -> list[bytes]:
        """In Redis."""
        return list(self.record.rows)

    @cached_property
    def current_model(self) -> str:
        return list(self.record.scores)[-1]

    @cached_property
    def features(self) -> dict[str, dict[str, float]]:
        """By id, then by name, as the snapshot has them."""
        schema, ids = current_manifest(self.workspace.model_dir).schema, self.record.ids
        values = Snapshot(self.workspace.snapshot_file).read(schema, [ids]).values.numbers
        names = [column.name for column in schema.columns]
        rows = (dict(zip(names, row, strict=True)) for row in values.T.tolist())
        return dict(zip(ids, rows, strict=True))

    @property
    def cache(self) -> Path:
        return self.folder.parent

    def derived(self, name: str) -> Workload:
        """Return the workload in a sibling folder, which has `name` as a suffix."""
        return Workload(self.cache / f"{self.folder.name}-{name}")

    def prepare_once(self, make: Callable[[Workload], Record]) -> Self:
        """Call `make` to fill the folder, unless an earlier run has finished doing so."""
        if not self._record_file.exists():
            progress(f"Preparing {self.folder.name}")
            shutil.rmtree(self.folder, ignore_errors=True)
            self.save_record(make(self))
        return self

    def save_record(self, record: Record) -> None:
        replace_bytes(self._record_file, msgspec.msgpack.encode(record))

    @contextmanager
    def deployed(self, online_store: dict[str, Any] | None = None) -> Iterator[Deployment]:
        """Yield a temporary copy of the workspace, which reads `online_store` if one is given."""
        with tempfile.TemporaryDirectory(prefix="failsoft-loadtest-") as scratch:
            root = Path(shutil.copytree(self.workspace.root, Path(scratch) / "workspace"))
            deployment = Deployment(self, Workspace(root))
            if online_store:
                deployment.set_online_store(online_store)
            yield deployment

    @contextmanager
    def on_own_redis(self) -> Iterator[tuple[Deployment, PrivateRedis]]:
        """Start a Redis with the rows, and yield a deployment that reads it, and the Redis."""
        with single() as store, self.loaded_into(store) as deployment:
            yield deployment, store.primary

    def loaded_into(self, store: Topology) -> AbstractContextManager[Deployment]:
        self.writes_for(store).send()
        return self.deployed(store.online_store)

    def writes_for(self, topology: Topology) -> PackedWrites:
        """Return the commands that restore every row."""
        return PackedWrites(
            topology,
            ((b"RESTORE", key, b"0", row, b"REPLACE") for key, row in self.record.rows.items()),
        )

    @property
    def _record_file(self) -> Path:
        return self.folder / "record.msgpack"


@dataclass(frozen=True)
class Deployment:
    """A workload, and the copy of its workspace that a server runs on."""

    workload: Workload
    workspace: Workspace

    @property
    def feast_repo(self) -> Path:
        return self.workspace.root / "feature_repo"

    def set_online_store(self, online_store: dict[str, Any]) -> None:
        config_file = self.feast_repo / "feature_store.yaml"
        config = yaml.safe_load(config_file.read_text())
        config_file.write_text(yaml.safe_dump(config | {"online_store": online_store}))


class PackedWrites:
    """Redis commands that reply OK, encoded in advance so that sending them takes little CPU."""

    def __init__(self, topology: Topology, commands: Iterable[tuple[bytes, ...]]) -> None:
        self._packed: dict[PrivateRedis, list[bytes]] = defaultdict(list)
        for words in commands:
            packed = hiredis.pack_command(words)  # type: ignore[arg-type]  # Its stub wants 1 word.
            self._packed[topology.holder_of(words[1])].append(packed)

    def send(self) -> None:
        for server, packed in self._packed.items():
            with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
                connection.sendall(b"".join(packed))
                replies = connection.makefile("rb").read(len(_OK) * len(packed))
            if replies != _OK * len(packed):
                raise LoadTestError(f"Redis refused a write: {replies.replace(_OK, b'')[:200]!r}.")

"""Parses the requests of `POST /get-online-features`, which are those of `feast serve`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from failsoft.catalog.catalog import NO_ENTITY
from failsoft.catalog.selection import projections_for, select
from failsoft.core.ids import canonical_ids
from failsoft.core.schema import Key
from failsoft.errors import RequestError
from failsoft.model.timed_thread import TimedThread
from failsoft.runtime.feature_results import AnswerLayout
from failsoft.runtime.requests import MAX_IDS, plan_for
from failsoft.scoring.feature_server import FeatureRequest, FeatureServer, Query, Served

MAX_VALUES = 1_000_000
"""Rows times features."""

_MAX_FEATURES_BYTES = 10**6
_MOST_SHAPES, _MOST_SHAPE_BYTES = 256, 2**17
_ID_TYPES = frozenset({str, int, float})


class Body(msgspec.Struct):
    entities: dict[str, list[Any]]
    feature_service: str | None = None
    features: Raw = msgspec.field(default_factory=Raw)
    """Decoded only the first time that it is seen."""
    full_feature_names: bool = False
    include_feature_view_version_metadata: bool = False
    policy: Raw = msgspec.field(default_factory=Raw)
    faults: Raw = msgspec.field(default_factory=Raw)


class Shape(msgspec.Struct, frozen=True):
    """What requests share that differ only in their ids and data."""

    query: Query
    keys: list[tuple[Key, str | None]]
    """Each key of the query, and the field of `entities` that has its ids."""
    echoed: list[int | str]
    """The answer's id columns: a position in `keys`, or a field that no view needs."""
    given: dict[str, int | str] | None
    """As `echoed`, by the name that on-demand views know them by."""
    layout: AnswerLayout
    most_rows: int


class ParsedFeatures(msgspec.Struct, gc=False):
    request: FeatureRequest
    shape: Shape
    echoed: list[Any]
    faults: bytes | None = None

    def json(self, served: Served, start: int) -> bytes:
        """The answer, where the request's rows start at that row of the batch."""
        return self.shape.layout.json(self.echoed, served, start, len(self.request.ids[0]))


_decode = msgspec.json.Decoder(Body, strict=False).decode
_decode_refs = msgspec.json.Decoder(list[str]).decode


class FeatureParser:
    """For one `FeatureServer`."""

    def __init__(self, server: FeatureServer, timeout_seconds: float) -> None:
        """`timeout_seconds` is the limit on one request's on-demand views."""
        self._server, self._timeout_seconds = server, timeout_seconds
        self._shapes: dict[tuple[object, ...], Shape] = {}

    def parse(self, content: bytes | Body) -> ParsedFeatures:
        """Raises `RequestError`. A `Body` comes from this process, and may have any size."""
        try:
            body = content if isinstance(content, Body) else _decode(content)
            entities, refs = body.entities, bytes(body.features)
            names, metadata = body.full_feature_names, body.include_feature_view_version_metadata
            key = (refs, body.feature_service, names, metadata, *entities)
            shape = self._shapes.get(key) or self._remember(key, self._shape(body))
        except (ValueError, RecursionError) as error:
            raise RequestError(
                f"The body is not a request for features: {str(error)[:300]}."
            ) from None
        count, *others = set(map(len, entities.values())) or [0]
        if others or not count:
            raise RequestError("`entities` must have lists of one length, with at least one row.")
        if count > shape.most_rows and body is not content:
            raise RequestError(
                f"A request may have at most {MAX_IDS:,} rows and {MAX_VALUES:,} values, so "
                f"{shape.most_rows:,} rows of these features. Split it."
            )
        ids = [_ids(key, entities[field]) if field else [""] * count for key, field in shape.keys]
        plan: Any = None  # Without a stored view, no policy applies.
        if policies := shape.query.policies:
            plan = plan_for(policies, body.policy) if body.policy else policies.default
        request = FeatureRequest(ids, plan)
        if shape.given is not None:
            request.given = {
                name: ids[it] if isinstance(it, int) else entities[it]
                for name, it in shape.given.items()
            }
        echoed = [ids[it] if isinstance(it, int) else entities[it] for it in shape.echoed]
        has_faults = body.faults and bytes(body.faults) not in (b"null", b"[]")
        return ParsedFeatures(request, shape, echoed, bytes(body.faults) if has_faults else None)

    @cached_property
    def _thread(self) -> TimedThread:
        return TimedThread(self._timeout_seconds)

    def _remember(self, key: tuple[object, ...], shape: Shape) -> Shape:
        if len(repr(key)) <= _MOST_SHAPE_BYTES:
            if len(self._shapes) >= _MOST_SHAPES:
                del self._shapes[next(iter(self._shapes))]
            self._shapes[key] = shape
        return shape

    def _shape(self, body: Body) -> Shape:
        catalog = self._server.runner.catalog
        if len(body.features) > _MAX_FEATURES_BYTES:
            raise RequestError("`features` may be at most 1 MB. Name a feature service instead.")
        refs = _decode_refs(body.features) if body.features else []
        asked = projections_for(catalog, body.feature_service, refs)
        selection = select(catalog, asked, body.full_feature_names)
        keys = selection.schema.keys
        place = {key.name: position for position, key in enumerate(keys) if key != NO_ENTITY}
        # As in Feast, a field may have an entity's name, and an unknown field is ignored.
        known = catalog.join_keys | {name: name for name in (*catalog.join_keys.values(), *place)}
        fields = {known[field]: field for field in body.entities if field in known}
        data = [name for each in selection.computed for name in each.transformation.request_fields]
        missing = [name for name in place if name not in fields]
        if missing := missing + [name for name in data if name not in body.entities]:
            raise RequestError(
                f"These features need {', '.join(dict.fromkeys(missing))} in `entities`."
            )
        echoed: dict[str, int | str] = {name: place.get(name, it) for name, it in fields.items()}
        versions = catalog.versions if body.include_feature_view_version_metadata else None
        width = len(selection.schema.columns) + sum(len(it.outputs) for it in selection.computed)
        return Shape(
            Query.of(self._server, selection, self._thread if selection.computed else None),
            [(key, fields[key.name] if key.name in place else None) for key in keys],
            list(echoed.values()),
            echoed | {name: name for name in data} if selection.computed else None,
            AnswerLayout(selection, list(echoed), versions),
            min(MAX_IDS, MAX_VALUES // width),
        )


def _ids(key: Key, given: Sequence[Any]) -> list[Any]:
    if not _ID_TYPES.issuperset(map(type, given)):
        raise RequestError(f"Each {key.name} must be a string or a whole number.")
    return canonical_ids(key, given)

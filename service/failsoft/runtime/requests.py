"""Parses scoring requests. Their fields are named after the schema's keys and features."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType
from pydantic import Field, TypeAdapter, ValidationError

from failsoft.chaos.faults import MAX_FAULTS, Fault, RowFault
from failsoft.core.cells import JSON_TYPES, Cell, supplied_cells
from failsoft.core.ids import canonical_id, canonical_ids
from failsoft.core.schema import Schema
from failsoft.core.validation import describe
from failsoft.errors import RequestError
from failsoft.features.batch import Request
from failsoft.features.plan import Plan
from failsoft.scoring.policies import Policies
from failsoft.scoring.scorer import Scorer

MAX_IDS = 10_000
_MAX_POLICY_BYTES = 2**16
GivenId = str | int | float

_FAULTS = TypeAdapter(Annotated[list[Fault], Field(max_length=MAX_FAULTS)])


class Parsed(msgspec.Struct, gc=False):
    request: Request
    given_ids: Sequence[Sequence[GivenId]]
    """As the caller spelled them. One sequence for each key."""
    explain: bool
    has_policy: bool
    faults: bytes | None = None
    """Their JSON, which is parsed only after the caller has been allowed to inject faults."""
    replaced: list[str] | None = None
    """The stored features that the request supplies."""


def plan_for(policies: Policies, policy: Raw) -> Plan:
    """The plan of a request's own policy."""
    if len(policy) > _MAX_POLICY_BYTES:
        raise RequestError("A policy may be at most 64 KB. Name it in failsoft.toml instead.")
    return policies.from_json(bytes(policy))


def parse_faults(json: bytes, schema: Schema) -> list[RowFault]:
    try:
        faults = _FAULTS.validate_json(json)
    except ValidationError as error:
        raise RequestError(f"The faults are malformed: {describe(error)}.") from None
    for fault in faults:
        if fault.acts_on_store:
            raise RequestError(f"{fault.kind} would touch other requests. POST it to /v1/chaos.")
    return [RowFault(fault, schema) for fault in faults]


class Parser:
    """For one scorer and one of the two routes."""

    def __init__(self, scorer: Scorer, is_batch: bool, allow_overrides: bool = True) -> None:
        self.policies, self._schema, self._is_batch = scorer.policies, scorer.schema, is_batch
        self._nullable = scorer.runner.manifest.nullable
        self._allow_overrides = allow_overrides
        self.body_type = self._body_type()
        self._decode = msgspec.json.Decoder(self.body_type).decode
        self._is_one_id = len(self._schema.keys) == 1 and not is_batch

    def parse(self, content: bytes) -> Parsed:
        """Raises `RequestError` if the body, an id, a feature or the policy is wrong."""
        try:
            body: Any = self._decode(content)
        except (ValueError, RecursionError) as error:
            raise self._request_error(error) from None
        keys = self._schema.keys
        given: Sequence[Sequence[GivenId]]
        if self._is_one_id:  # The same, without the iterators' start-up cost.
            given, ids = [[body.key_0]], [[canonical_id(keys[0], body.key_0)]]
        else:
            fields = msgspec.structs.astuple(body)[: len(keys)]
            given = fields if self._is_batch else [[each] for each in fields]
            if len(set(map(len, given))) > 1:
                raise RequestError("The id fields must be lists of one length.")
            ids = list(map(canonical_ids, keys, given, strict=True))
        has_policy = body.policy is not UNSET
        plan = plan_for(self.policies, body.policy) if has_policy else self.policies.default
        request = Request(ids, plan)
        parsed = Parsed(request, given, body.explain, has_policy)
        if body.features is not None or self._schema.request_inputs:
            request.supplied = self._supplied(body.features, len(given[0]))
            parsed.replaced = self._replaced(request.supplied)
        if body.faults is not UNSET and bytes(body.faults) not in (b"null", b"[]"):
            parsed.faults = bytes(body.faults)
        return parsed

    def _supplied(self, features: Any, count: int) -> dict[int, Sequence[Cell]]:
        supplied: dict[int, Sequence[Cell]] = {}
        for column, given in enumerate(msgspec.structs.astuple(features) if features else ()):
            if given is not UNSET:
                feature = self._schema.columns[column]
                try:
                    supplied[column] = supplied_cells(feature, given if self._is_batch else [given])
                except ValueError as error:
                    raise RequestError(
                        f"features.{feature.name} has wrong values: {error}."
                    ) from None
                if len(supplied[column]) != count:
                    raise RequestError(
                        f"features.{feature.name} must have one value per id, {count} in all."
                    )
        for feature in self._schema.request_inputs:
            cells = supplied.get(self._schema.column_index[feature.name])
            if cells is None or (feature.name not in self._nullable and None in cells):
                raise RequestError(
                    f"No feature view holds {feature.name}, so `features` must give it a value."
                )
        return supplied

    def _replaced(self, supplied: Iterable[int]) -> list[str]:
        stored = self._schema.stored_columns
        names = [stored[column].name for column in supplied if column < len(stored)]
        if names and not self._allow_overrides:
            raise RequestError(
                f"A feature view holds {', '.join(names)}, and this service has "
                "allow_overrides = false. Leave that out of `features`."
            )
        return names

    def _request_error(self, error: Exception) -> RequestError:
        match error:
            case msgspec.ValidationError():
                return RequestError(f"{str(error)[:300]}.{self._advice(str(error))}")
            case RecursionError():
                return RequestError("The body is nested too deeply.")
        return RequestError(f"The body must be a JSON object in UTF-8. {error}.")

    def _advice(self, error: str) -> str:
        if "of length <=" in error:
            return f" A request may have at most {MAX_IDS:,} ids."
        if "unknown field" in error and error.endswith("`$.features`"):
            return f" The features are: {', '.join(self._schema.column_index)}."
        if "`array`" in error and "`object`" not in error:
            return " /v1/score takes single values, and /v1/score/batch takes lists."
        return ""

    def _body_type(self) -> type[msgspec.Struct]:
        """Attributes are numbered, because keys and features need not be Python names."""

        def one_or_many(kind: Any) -> Any:
            return Annotated[list[kind], Meta(max_length=MAX_IDS)] if self._is_batch else kind

        prefix = "Batch" if self._is_batch else "Score"
        columns = {f"column_{column}": each for column, each in enumerate(self._schema.columns)}
        features = msgspec.defstruct(
            f"{prefix}Features",
            [
                (name, one_or_many(JSON_TYPES[each.type] | None) | UnsetType, UNSET)
                for name, each in columns.items()
            ],
            rename={name: each.name for name, each in columns.items()},
            forbid_unknown_fields=True,
        )
        keys = {f"key_{position}": key.name for position, key in enumerate(self._schema.keys)}
        return msgspec.defstruct(
            f"{prefix}Request",
            [
                *((name, one_or_many(GivenId)) for name in keys),
                ("policy", Raw, UNSET),
                ("explain", bool, False),
                ("features", features | None, None),
                ("faults", Raw, UNSET),
            ],
            rename=keys,
            forbid_unknown_fields=True,
        )

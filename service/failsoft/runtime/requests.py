"""Scoring requests as JSON. Their fields are named after the schema's keys and features."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType
from pydantic import Field, TypeAdapter, ValidationError

from failsoft.chaos.faults import MAX_FAULTS, Fault, RowFault
from failsoft.core.cells import JSON_TYPES, Cell, cell_of
from failsoft.core.ids import canonical_id, canonical_ids
from failsoft.core.validation import describe
from failsoft.errors import RequestError
from failsoft.features.batch import Request
from failsoft.scoring.policies import Plan
from failsoft.scoring.scorer import Scorer

MAX_IDS = 10_000
_MAX_POLICY_BYTES = 2**16
GivenId = str | int | float

_FAULTS = TypeAdapter(Annotated[list[Fault], Field(max_length=MAX_FAULTS)])


class Parser:
    """For one scorer and one of the two routes."""

    def __init__(self, scorer: Scorer, is_batch: bool) -> None:
        self.plans, self._schema, self._is_batch = scorer.plans, scorer.schema, is_batch
        self._nullable = scorer.runner.manifest.nullable
        self._allow_overrides = scorer.allow_overrides
        self.body_type = self._body_type()
        self._decode = msgspec.json.Decoder(self.body_type).decode
        self._is_one_id = len(self._schema.keys) == 1 and not is_batch

    def parse(self, content: bytes) -> tuple[Any, Sequence[Sequence[GivenId]], Request]:
        """An instance of `body_type`, its ids as the caller spelled them, and what it asks for."""
        try:
            body: Any = self._decode(content)
        except (ValueError, RecursionError) as error:
            raise self._complaint(error) from None
        keys, plans = self._schema.keys, self.plans
        given: Sequence[Sequence[GivenId]]
        if self._is_one_id:  # The same, without the iterators' start-up cost.
            given, ids = [[body.key_0]], [[canonical_id(keys[0], body.key_0)]]
        else:
            fields = msgspec.structs.astuple(body)[: len(keys)]
            given = fields if self._is_batch else [[each] for each in fields]
            if len(set(map(len, given))) > 1:
                raise RequestError("The id fields must be lists of one length.")
            ids = list(map(canonical_ids, keys, given, strict=True))
        request = Request(ids, plans.default if body.policy is UNSET else self._plan(body.policy))
        if body.features is not None or self._schema.request_inputs:
            request.supplied = self._supplied(body.features, len(given[0]))
        return body, given, request

    def has_faults(self, body: Any) -> bool:
        return body.faults is not UNSET and bytes(body.faults) not in (b"null", b"[]")

    def faults(self, body: Any) -> list[RowFault]:
        try:
            faults = _FAULTS.validate_json(bytes(body.faults))
        except ValidationError as error:
            raise RequestError(f"The faults are malformed: {describe(error)}.") from None
        for fault in faults:
            if fault.acts_on_store:
                raise RequestError(
                    f"{fault.kind} would touch other requests. POST it to /v1/chaos."
                )
        return [RowFault(fault, self._schema) for fault in faults]

    def _plan(self, policy: Raw) -> Plan:
        if len(policy) > _MAX_POLICY_BYTES:
            raise RequestError("A policy may be at most 64 KB. Name it in failsoft.toml instead.")
        return self.plans.written_out(bytes(policy))

    def _supplied(self, features: Any, count: int) -> dict[int, Sequence[Cell]]:
        supplied: dict[int, Sequence[Cell]] = {}
        for line, given in enumerate(msgspec.structs.astuple(features) if features else ()):
            if given is not UNSET:
                supplied[line] = list(map(cell_of, given)) if self._is_batch else [cell_of(given)]
                if len(supplied[line]) != count:
                    name = self._schema.columns[line].name
                    raise RequestError(
                        f"features.{name} must have one value per id, {count} in all."
                    )
        if not self._allow_overrides and (replaced := self._schema.stored_names(supplied)):
            raise RequestError(
                f"A feature view holds {', '.join(replaced)}, and this service has "
                "allow_overrides = false. Leave that out of `features`."
            )
        for column in self._schema.request_inputs:
            cells = supplied.get(self._schema.column_index[column.name])
            if cells is None or (
                column.name not in self._nullable and any(each != each for each in cells)
            ):
                raise RequestError(
                    f"No feature view holds {column.name}, so `features` must give it a value."
                )
        return supplied

    def _complaint(self, error: Exception) -> RequestError:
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
        columns = {f"column_{line}": each for line, each in enumerate(self._schema.columns)}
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

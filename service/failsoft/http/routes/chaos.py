"""The routes that add, list and clear faults."""

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError

from failsoft.chaos.faults import Fault, RowFault
from failsoft.chaos.registry import ActiveFault, FaultRegistry
from failsoft.core.validation import describe
from failsoft.errors import RequestError
from failsoft.http.bodies import read_body
from failsoft.http.openapi import json_body, problems
from failsoft.runtime.access import Access
from failsoft.runtime.service import Service


class Faults(BaseModel):
    faults: list[ActiveFault]


def chaos_routes(service: Service, access: Access) -> APIRouter:
    async def require_admin(request: Request) -> None:
        access.check_admin(dict(request.headers.raw))

    def chaos() -> FaultRegistry:
        registry = service.scorer.resolver.chaos
        assert registry, "`require_admin` rejects every request while chaos is off"
        return registry

    router = APIRouter(
        prefix="/v1/chaos",
        tags=["Chaos"],
        dependencies=[Depends(require_admin)],
        responses=problems(401, 403, 422),
    )
    example = {"kind": "timeout", "rate": 0.2, "seed": 0, "duration_seconds": 300}

    @router.post(
        "",
        response_model_exclude_none=True,
        responses=problems(413),
        openapi_extra={"requestBody": json_body("Fault", {"A fifth time out": example})},
    )
    async def add_fault(request: Request) -> ActiveFault:
        """Put a fault in force, on every worker, until it expires."""
        try:
            fault = Fault.model_validate_json(await read_body(request.receive))
        except ValidationError as error:
            raise RequestError(f"The fault is malformed: {describe(error)}.") from None
        RowFault(fault, service.scorer.schema)  # Refuses names and ids that the model lacks.
        return chaos().add(fault)

    @router.get("", response_model_exclude_none=True)
    async def list_faults() -> Faults:
        return Faults(faults=chaos().active())

    @router.delete("", response_model_exclude_none=True)
    async def clear_faults() -> Faults:
        """Answers with the faults that were cleared."""
        return Faults(faults=chaos().clear())

    @router.delete("/{fault_id}", response_model_exclude_none=True, responses=problems(404))
    async def clear_fault(fault_id: str) -> Faults:
        if not (cleared := chaos().clear(fault_id)):
            raise HTTPException(404, "No fault with that id is in force. It may have expired.")
        return Faults(faults=cleared)

    return router

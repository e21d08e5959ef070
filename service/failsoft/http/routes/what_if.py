"""The status page's "Try it": one id under every policy, as it is and if its lookups failed."""

import asyncio
from dataclasses import replace
from itertools import product

import msgspec
from fastapi import APIRouter, Request, Response

from failsoft.chaos.faults import Fault, RowFault
from failsoft.core.schema import Schema
from failsoft.errors import RequestError
from failsoft.http.bodies import read_body
from failsoft.runtime.requests import Parser
from failsoft.runtime.results import ResultBuilder
from failsoft.runtime.service import Service
from failsoft.scoring.counters import Counters


def what_if_routes(service: Service) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post("/v1/try")
    async def try_every_policy(request: Request) -> Response:
        """Takes the id fields and `features` of `/v1/score`. It all makes one batch."""
        content = await read_body(request.receive)
        service.batcher.check_room()
        # Its own counts are thrown away, so that looking at a customer never raises an alert.
        scorer = replace(service.model_scorer(), counters=Counters())
        parser = Parser(scorer, False, service.settings.allow_overrides)
        parsed, results = parser.parse(content), ResultBuilder(scorer.runner)
        if parsed.has_policy or parsed.faults:
            raise RequestError("/v1/try chooses the policies and faults. Use /v1/score for yours.")
        parsed.explain, asked = True, parsed.request
        plans, cases = scorer.policies.usable, _cases(scorer.schema)
        answers = await asyncio.gather(
            *(
                service.batcher.score(
                    scorer, msgspec.structs.replace(asked, plan=plan, faults=faults)
                )
                for plan, (_, faults) in product(plans.values(), cases)
            )
        )
        each = (results.results(parsed, scored, start)[0] for scored, start in answers)
        tried = {
            "lost": [views for views, _ in cases],
            "policies": [{"name": name, "results": [next(each) for _ in cases]} for name in plans],
        }
        return Response(msgspec.json.encode(tried), media_type="application/json")

    return router


def _cases(schema: Schema) -> list[tuple[list[str], list[RowFault]]]:
    """The views that time out, with the faults that do it: none, each alone, then all."""
    names = [view.name for view in schema.views]
    lost = [*([name] for name in names if len(names) > 1), names]
    timeouts = [(views, [RowFault(Fault(kind="timeout", views=views), schema)]) for views in lost]
    return [([], []), *timeouts]

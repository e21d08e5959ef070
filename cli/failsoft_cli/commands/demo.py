"""`failsoft demo`."""

import json
import secrets
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from failsoft_cli.app import app
from failsoft_cli.options import exports as reading
from failsoft_cli.options.shop import AsOf, export_file
from failsoft_cli.printing import counted, print_ingested, print_report, print_trained


@app.command()
def demo(
    # FAILSOFT_DIR names a real workspace, so the demo leaves it alone.
    directory: Annotated[Path, Option("--dir", help="The workspace.")] = Path("failsoft-demo"),
    orders: Annotated[
        str | None,
        Option(
            metavar="FILE|uci",
            help="An order export, or uci for Online Retail II.",
            show_default="a simulated shop",
        ),
    ] = None,
    as_of: AsOf = None,
    redis: Annotated[
        str | None, Option(metavar="URL", help="The Redis to use.", show_default="a private one")
    ] = None,
    port: Annotated[int | None, Option(help="Port to bind.", show_default="8000")] = None,
    traffic: Annotated[
        bool, Option("--traffic", help="Send gentle traffic, so that the status page is alive.")
    ] = False,
    column: reading.Columns = None,
    timezone: reading.Timezone = None,
    date_order: reading.DateOrder = None,
    decimal: reading.Decimal = None,
    amounts: reading.Amounts = None,
    encoding: reading.Encoding = None,
    status: reading.Statuses = None,
    customer_ids: reading.Customers = None,
) -> None:
    """Ingest, train, materialize and serve a shop, with chaos on, and print requests to try."""
    from failsoft.http import server
    from failsoft_offline.shop.demo import demo_at
    from failsoft_offline.shop.ingestion import Choices, ingest, ingest_frame
    from failsoft_offline.shop.materializing import materialize
    from failsoft_offline.shop.simulation import simulate
    from failsoft_offline.shop.traffic import demo_traffic
    from failsoft_offline.shop.training import train

    options = reading.export_options(
        column, timezone, date_order, decimal, amounts, encoding, status, customer_ids
    )
    with demo_at(directory, redis) as setup, ExitStack() as stack:
        shop = setup.shop
        choices = Choices(as_of=as_of, replace=True, online_store=setup.online_store, kind="demo")
        if orders:
            report, ingested = ingest(shop, export_file(orders), options, choices)
            print_report(report)
        else:
            echo("This shop is simulated. For real orders, pass --orders FILE or --orders uci.")
            ingested = ingest_frame(shop, simulate(), choices)
        print_ingested(ingested)
        print_trained(train(shop, force=True))
        written = materialize(shop, force=True).customers
        echo(f"Wrote {counted(written, 'customer')} to {setup.store_description}.")

        new_token = None if shop.settings.admin_token else secrets.token_hex(12)
        customer, has_key = setup.example_customer(), shop.settings.api_key is not None

        def on_ready(url: str) -> None:
            _print_requests(url, customer, new_token, has_key)
            if traffic:
                stack.enter_context(demo_traffic(url, shop))

        server.serve(
            shop.workspace,
            on_ready=on_ready,
            http_port=port,
            as_of=ingested.as_of,
            chaos=True,
            admin_token=new_token,
            redis_url=redis,
        )


def _print_requests(url: str, customer: str, new_token: str | None, has_key: bool) -> None:
    token = f'-H "Authorization: Bearer {new_token or "$FAILSOFT_ADMIN_TOKEN"}"'

    def post(path: str, body: object, header: str) -> str:
        headers = f"-H 'Content-Type: application/json' {header}".strip()
        return f"  curl -s {url}{path} {headers} -d {shlex.quote(json.dumps(body))}"

    key = token if has_key else ""
    lines = [
        "",
        f"Serving on {url}: the status page is there, and the API at /docs. Ctrl-C stops it.",
        *([f"Admin token: FAILSOFT_ADMIN_TOKEN={new_token}"] if new_token else []),
        "",
        "Score a customer:",
        post("/v1/score", {"customer_id": customer, "explain": True}, key),
        "Take the store away for a minute, and score them again:",
        post("/v1/chaos", {"kind": "outage", "duration_seconds": 60}, token),
        "See the lookups that came back empty:",
        f"  curl -s {url}/v1/empties {key}".rstrip(),
        "",
    ]
    echo("\n".join(lines))

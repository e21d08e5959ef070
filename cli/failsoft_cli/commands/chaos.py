"""`failsoft chaos`: a client for a running service's chaos API."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option, Typer, echo

from failsoft.errors import FailsoftError, SettingsError
from failsoft_cli.app import DEFAULT_DIR, Dir, app

chaos = Typer(help="Inject faults into a running service.", no_args_is_help=True)
app.add_typer(chaos, name="chaos")

Url = Annotated[
    str | None, Option(help="The service.", show_default="the workspace's host and port")
]
Port = Annotated[int | None, Option(help="The service's port on this machine.")]


@chaos.command()
def add(
    kind: Annotated[
        str, Argument(help="not_found, timeout, error, expired, null, latency, hang or outage.")
    ],
    views: Annotated[list[str] | None, Option("--view", help="Only this feature view.")] = None,
    features: Annotated[list[str] | None, Option("--feature", help="Only this feature.")] = None,
    ids: Annotated[list[str] | None, Option("--id", help="Only this id.")] = None,
    rate: Annotated[float | None, Option(help="Only this share of ids, from 0 to 1.")] = None,
    seed: Annotated[int | None, Option(help="Chooses the ids that --rate hits.")] = None,
    delay_ms: Annotated[float | None, Option(help="What `latency` adds.")] = None,
    duration: Annotated[float | None, Option(help="Seconds.", show_default="300")] = None,
    url: Url = None,
    port: Port = None,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Put a fault in force. Needs FAILSOFT_ADMIN_TOKEN."""
    fault = {
        "kind": kind,
        "views": views,
        "features": features,
        "ids": ids,
        "rate": rate,
        "seed": seed,
        "delay_ms": delay_ms,
        "duration_seconds": duration,
    }
    given = {name: value for name, value in fault.items() if value is not None}
    echo(_describe(_call(directory, url, port, "POST", body=given)))


@chaos.command("list")
def list_faults(url: Url = None, port: Port = None, directory: Dir = DEFAULT_DIR) -> None:
    """Show the faults in force."""
    faults = _call(directory, url, port, "GET")["faults"]
    echo("\n".join(map(_describe, faults)) or "No fault is in force.")


@chaos.command()
def clear(
    fault_id: Annotated[str | None, Argument(metavar="[ID]", help="All, if none is given.")] = None,
    url: Url = None,
    port: Port = None,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """End one fault, or all of them."""
    path = "" if fault_id is None else f"/{quote(fault_id, safe='')}"
    faults = _call(directory, url, port, "DELETE", path)["faults"]
    echo("\n".join(f"Cleared {_describe(fault)}" for fault in faults) or "No fault was in force.")


def _describe(fault: dict[str, Any]) -> str:
    parts = [fault["id"], fault["kind"]]
    parts += [",".join(fault[name]) for name in ("views", "features") if name in fault]
    if "ids" in fault:
        parts.append(f"{len(fault['ids'])} named")
    if fault["rate"] < 1:
        parts.append(f"{fault['rate'] * 100:g}% of ids")
    if "delay_ms" in fault:
        parts.append(f"{fault['delay_ms']:g} ms")
    return "  ".join([*parts, f"until {fault['expires_at'][:19]}Z"])


def _call(
    directory: Path,
    url: str | None,
    port: int | None,
    method: str,
    path: str = "",
    body: object = None,
) -> Any:
    import httpx

    from failsoft.workspace.paths import Workspace
    from failsoft.workspace.settings import load_settings

    settings = load_settings(Workspace(directory), http_port=port)
    if not settings.admin_token:
        raise SettingsError("Set FAILSOFT_ADMIN_TOKEN to the token that the service was given.")
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    token = settings.admin_token.get_secret_value()
    try:
        base = httpx.URL(url or httpx.URL(scheme="http", host=host, port=settings.http_port))
        shown = str(base.copy_with(userinfo=b"")).rstrip("/")
        response = httpx.request(
            method,
            f"{shown}/v1/chaos{path}",
            content=None if body is None else json.dumps(body),
            headers={b"Authorization": f"Bearer {token}".encode()},
            trust_env=url is not None,  # The token for a local service must not reach a proxy.
        )
        answer = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise FailsoftError(
            f"No failsoft service answered ({type(error).__name__}). "
            "Start one with `failsoft serve --chaos`, or name it with --url or --port."
        ) from None
    if not response.is_success:
        raise FailsoftError(answer.get("detail", f"{shown} answered {response.status_code}."))
    return answer

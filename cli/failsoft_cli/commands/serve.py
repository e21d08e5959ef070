"""`failsoft serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from failsoft_cli.app import DEFAULT_DIR, Clock, Dir, app


@app.command()
def serve(
    directory: Dir = DEFAULT_DIR,
    host: Annotated[str | None, Option(help="Address to bind.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(help="Port to bind.", show_default="8000")] = None,
    workers: Annotated[int | None, Option(help="Processes to run.", show_default="1")] = None,
    as_of: Clock = None,
    state_dir: Annotated[
        Path | None, Option(help="The only place it writes to.", show_default="DIR/state")
    ] = None,
    chaos: Annotated[
        bool, Option("--chaos", help="Allow faults. Needs FAILSOFT_ADMIN_TOKEN.")
    ] = False,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Serve beyond loopback without FAILSOFT_API_KEY.")
    ] = False,
) -> None:
    """Serve scores and features over HTTP."""
    from failsoft.http import server
    from failsoft.workspace.paths import Workspace

    server.serve(
        Workspace(directory),
        host=host,
        http_port=port,
        workers=workers,
        as_of=as_of,
        state_dir=state_dir,
        chaos=chaos or None,
        no_auth=no_auth or None,
    )

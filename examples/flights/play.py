"""Plays a stormy day's pushes into Redis, kills Redis, and shows what failsoft answers."""

import io
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import httpx
import pandas as pd
import typer
from feast import FeatureStore
from flight_repo import Built, build
from flights import INPUTS, KEYS, LABEL, PUSHED, REQUEST_INPUTS, TIME, ZONE, History, with_features

from failsoft_offline.jobs.private_redis import PrivateRedis, free_port
from failsoft_offline.reports.page import Table

MIDNIGHT = pd.Timestamp("2013-10-07", tz=ZONE).tz_convert("UTC")
OUTAGE = MIDNIGHT + timedelta(hours=16)
END = OUTAGE + timedelta(hours=1)

_FAILSOFT = [sys.executable, "-m", "failsoft_cli"]
_COPY_SECONDS = 2


def play(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV or Parquet.")],
    out: Annotated[Path, typer.Argument(help="The folder to write to.")],
) -> None:
    """Build the repo and the model, adopt them, play the pushes, and take the store away."""
    with PrivateRedis() as redis:
        typer.echo("Computing the features and fitting the model.")
        built = build(file, out, f"127.0.0.1:{redis.port}")
        materialize(built.store, MIDNIGHT)
        adopt(out, MIDNIGHT)
        with serving(out / "workspace", END) as client:
            count = push(built.store, built.history, MIDNIGHT, OUTAGE)
            typer.echo(f"\nPushed {count:,} rows, from midnight to 16:00. Killing Redis.")
            time.sleep(_COPY_SECONDS)
            redis.kill()
            flights = built.held_out[built.held_out[TIME].between(OUTAGE, END)]
            answers = score(client, flights)
    sources = {view["source"] for answer in answers for view in answer["views"].values()}
    typer.echo(
        f"The next hour's {len(flights)} flights were scored from: {', '.join(sorted(sources))}. "
        f"{flights[LABEL].mean():.0%} of them left late.\n"
    )
    typer.echo(compared(built, flights, [answer["score"] for answer in answers]).as_markdown())


def materialize(store: FeatureStore, until: pd.Timestamp) -> None:
    """The nightly job: write every view's latest rows to the online store."""
    with redirect_stdout(io.StringIO()):
        store.materialize((until - timedelta(days=1)).to_pydatetime(), until.to_pydatetime())


def adopt(out: Path, as_of: pd.Timestamp) -> None:
    """Adopt what `build` wrote into `out`/workspace, with the snapshot of `as_of`."""
    command = [
        *(*_FAILSOFT, "adopt", "--dir", "workspace", "--feast-repo", "feature_repo"),
        *("--feature-service", "delays", "--model", "model.joblib"),
        *("--training-data", "train.parquet", "--label", LABEL),
    ]
    environment = os.environ | {"FAILSOFT_AS_OF": as_of.isoformat()}
    subprocess.run(command, cwd=out, env=environment, check=True)


@contextmanager
def serving(workspace: Path, as_of: pd.Timestamp, *options: str) -> Iterator[httpx.Client]:
    """Run `failsoft serve` for the length of the block. Its log goes beside the workspace."""
    port, log = free_port(), workspace.with_name("serve.log")
    command = [*_FAILSOFT, "serve", "--dir", str(workspace), "--port", str(port), *options]
    with (
        log.open("w") as output,
        subprocess.Popen([*command, "--as-of", as_of.isoformat()], stdout=output) as service,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            while not _is_ready(client):
                if service.poll() is not None:
                    raise SystemExit(f"The service did not start. See {log}.")
                time.sleep(0.1)
            yield client
        finally:
            service.terminate()


def push(store: FeatureStore, history: History, after: pd.Timestamp, until: pd.Timestamp) -> int:
    """Push the fast views' rows in time order, without waiting. Returns how many there were."""
    due = pd.concat(
        {it: history[it][history[it][TIME].between(after, until, "right")][TIME] for it in PUSHED},
        names=["view", "row"],
    ).reset_index()
    for (_, view), rows in due.groupby([TIME, "view"]):
        store.push(f"{view}_push", history[str(view)].loc[rows["row"]])
    return len(due)


def score(client: httpx.Client, flights: pd.DataFrame) -> list[dict[str, Any]]:
    """The service's answer for each flight."""
    body = flights[KEYS["route"]].to_dict("list")
    body["features"] = flights[REQUEST_INPUTS].to_dict("list")
    response = client.post("/v1/score/batch", json=body).raise_for_status()
    return list(response.json()["results"])


def compared(built: Built, flights: pd.DataFrame, served: list[float]) -> Table:
    """The served scores beside those of the current rows, and of last midnight's."""
    at_midnight = with_features(flights.assign(**{TIME: MIDNIGHT}), built.history)
    healthy, old = (built.model.predict_proba(it[INPUTS])[:, 1] for it in (flights, at_midnight))
    scores = {"no outage": healthy, "failsoft": served, "last midnight's snapshot": old}
    rows = [
        [name, f"{pd.Series(own).mean():.3f}", f"{abs(own - healthy).mean():.3f}"]
        for name, own in scores.items()
    ]
    return Table(["rows from", "mean score", "mean error"], rows)


def _is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False


if __name__ == "__main__":
    typer.run(play)

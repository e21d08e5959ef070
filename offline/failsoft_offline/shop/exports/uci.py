"""Downloading Online Retail II, a real shop's orders.

Daqing Chen, UCI Machine Learning Repository, doi:10.24432/C5CG6D, CC BY 4.0.
"""

import zipfile
from pathlib import Path

import httpx

from failsoft.files.atomic import replacing
from failsoft_offline.jobs.progress import progress
from failsoft_offline.tabular.errors import TableError

URL = "https://archive.ics.uci.edu/static/public/502/online+retail+ii.zip"

_SIZE_BYTES = 46e6
"""For the progress bar, where the server does not say."""
_TIMEOUT_SECONDS = 30


def download(directory: Path, url: str = URL) -> Path:
    """Download the archive unless `directory` has it, and return its path."""
    path = directory / "online_retail_ii.zip"
    if zipfile.is_zipfile(path):
        return path
    remedy = f"Try again, or download {url} yourself and give its path."
    try:
        with (
            httpx.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response,
            replacing(path) as draft,
        ):
            if response.is_error:
                raise TableError(f"The download failed with HTTP {response.status_code}. {remedy}")
            size = float(response.headers.get("content-length", _SIZE_BYTES))
            with (
                draft.open("wb") as file,
                progress("Downloading Online Retail II", size) as advance,
            ):
                for block in response.iter_bytes():
                    advance(file.write(block))
            if not zipfile.is_zipfile(draft):
                raise TableError(f"The download is not a whole zip archive. {remedy}")
    except httpx.HTTPError as cause:
        raise TableError(
            f"The download failed ({cause or type(cause).__name__}). {remedy}"
        ) from cause
    return path

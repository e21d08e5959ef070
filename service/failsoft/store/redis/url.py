"""A Redis URL, as users write it, in the form that Feast reads."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit

from failsoft.errors import SettingsError


def connection_string(url: str) -> str:
    """Convert to Feast's form from `redis[s]://[user:password@]host[:port][/db][?option=value]`."""
    try:
        parts = urlsplit(url)
        database = int(parts.path.strip("/") or 0)
        address = f"{parts.hostname}:{parts.port or 6379}"
        usable = parts.scheme in ("redis", "rediss") and parts.hostname and address.count(":") == 1
    except ValueError:
        usable = False
    if not usable:
        raise SettingsError(
            "The Redis URL must look like redis://[user:password@]host[:port][/db], or rediss:// "
            "for TLS, with a host name or an IPv4 address and a percent-encoded password."
        )
    options = {
        "db": database,
        "ssl": parts.scheme == "rediss",
        "username": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
    }
    # Feast splits at commas and reads each value as JSON.
    encoded = {name: json.dumps(value) for name, value in options.items() if value}
    encoded = {name: value.replace(",", r"\u002c") for name, value in encoded.items()}
    encoded |= parse_qsl(parts.query)
    return ",".join([address, *(f"{name}={value}" for name, value in encoded.items())])

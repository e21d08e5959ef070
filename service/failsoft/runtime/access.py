"""Decides who may score and who may inject faults."""

from collections.abc import Mapping
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import SecretStr

from failsoft.errors import ForbiddenError, SettingsError, UnauthorizedError
from failsoft.workspace.settings import Settings

Headers = Mapping[bytes, bytes]


def check_safe_to_serve(settings: Settings) -> None:
    if not (settings.api_key or settings.no_auth or _is_loopback(settings.host)):
        raise SettingsError(
            f"Anyone who can reach {settings.host} could read customers' scores. "
            "Set FAILSOFT_API_KEY, or pass --no-auth if something else guards the port."
        )
    if settings.chaos and not settings.admin_token:
        raise SettingsError("--chaos needs a token to guard it. Set FAILSOFT_ADMIN_TOKEN.")
    if settings.chaos and settings.admin_token == settings.api_key:
        raise SettingsError(
            "Every client could inject faults. "
            "Make FAILSOFT_ADMIN_TOKEN differ from FAILSOFT_API_KEY."
        )


class Access:
    def __init__(self, settings: Settings) -> None:
        self._key = _bytes_of(settings.api_key)
        self._admin_token = _bytes_of(settings.admin_token)
        self._chaos = settings.chaos
        self._checks_host = _is_loopback(settings.host) or bool(settings.allowed_hosts)
        self._allowed_hosts = {name.lower() for name in settings.allowed_hosts}
        self._last_good_host: bytes | None = None

    def check_reader(self, headers: Headers) -> None:
        if self._key is None:
            if b"origin" in headers or headers.get(b"host") != self._last_good_host:
                self._check_site(headers)
        elif not _has_token(headers, self._key) and not _has_token(headers, self._admin_token):
            raise UnauthorizedError("Send the API key as `Authorization: Bearer KEY`.")

    def check_admin(self, headers: Headers) -> None:
        if not self._chaos:
            raise ForbiddenError("Chaos is off. Start the service with --chaos.")
        if _has_token(headers, self._admin_token):
            return
        detail = "Faults need FAILSOFT_ADMIN_TOKEN, as `Authorization: Bearer TOKEN`."
        if _has_token(headers, self._key):
            raise ForbiddenError(detail)
        raise UnauthorizedError(detail)

    def _check_site(self, headers: Headers) -> None:
        """Refuse cross-site requests, and DNS rebinding, which only the Host header shows."""
        host = headers.get(b"host", b"localhost").decode("latin-1")
        origin = headers.get(b"origin", b"").decode("latin-1").rpartition("//")[2]
        if origin and origin != host and _name_in(origin) not in self._allowed_hosts:
            raise ForbiddenError("Pages of other sites may not call this service.")
        name = _name_in(host)
        is_known = name == "localhost" or name in self._allowed_hosts or _is_ip(name)
        if (self._checks_host or origin) and not is_known:
            raise ForbiddenError(
                "Unknown host name. Add it to allowed_hosts, or set FAILSOFT_API_KEY."
            )
        self._last_good_host = headers.get(b"host")


def _has_token(headers: Headers, secret: bytes | None) -> bool:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return secret is not None and scheme.lower() == b"bearer" and compare_digest(token, secret)


def _bytes_of(secret: SecretStr | None) -> bytes | None:
    return secret.get_secret_value().encode() if secret else None


def _name_in(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _is_ip(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_ip(host) and ip_address(host).is_loopback)

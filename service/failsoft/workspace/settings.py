"""Settings: flags win over `FAILSOFT_*` variables, which win over `failsoft.toml`."""

import tomllib
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from failsoft.core.policy import AUTO, BUILT_IN, Policy
from failsoft.core.validation import describe
from failsoft.errors import SettingsError
from failsoft.files.atomic import replace_bytes
from failsoft.workspace.paths import Workspace

_SECRETS = ("api_key", "admin_token", "redis_url")


def _strip_secret(secret: object) -> object:
    """A secret that came from a file usually ends in a newline, which no header can carry."""
    return secret.strip() or None if isinstance(secret, str) else secret


def _parse_time(moment: object) -> object:
    """Parse ISO 8601. Pydantic alone would take `20111210` for seconds since 1970."""
    if isinstance(moment, str | int | float):
        try:
            return datetime.fromisoformat(str(moment))
        except ValueError:
            raise ValueError("give a date such as 2011-12-10 or 2011-12-10T08:00+01:00") from None
    return moment


Moment = Annotated[
    datetime,
    BeforeValidator(_parse_time),
    AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC)),
]
Secret = Annotated[SecretStr | None, BeforeValidator(_strip_secret)]


class Settings(BaseSettings):
    """`settings.toml`, beside this file, says what each one means."""

    model_config = SettingsConfigDict(
        env_prefix="FAILSOFT_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    policy: str = AUTO
    policies: dict[str, Policy] = Field(default_factory=dict)
    feast_repo: Path = Path("feature_repo")
    deadline_ms: PositiveFloat = 50
    breaker_failures: PositiveInt = 5
    store_timezone: ZoneInfo | None = None
    refresh_seconds: NonNegativeFloat = 60
    model_timeout_ms: PositiveFloat = 10_000
    allow_overrides: bool = True
    max_queued_rows: PositiveInt = 5000
    log_interval_seconds: PositiveFloat = 5
    host: str = "127.0.0.1"
    http_port: int = Field(default=8000, ge=0, le=65535)
    allowed_hosts: list[str] = Field(default_factory=list)
    workers: PositiveInt = 1
    as_of: Moment | None = None
    state_dir: Path | None = None
    chaos: bool = False
    no_auth: bool = False
    api_key: Secret = None
    admin_token: Secret = None
    redis_url: Secret = None

    @model_validator(mode="after")
    def _policies_are_known(self) -> Self:
        if taken := sorted(self.policies.keys() & BUILT_IN.keys()):
            raise ValueError(f"the policy {taken[0]} is built in, so give yours another name")
        if self.policy not in self.named_policies:
            raise ValueError(f"policy must be one of {', '.join(self.named_policies)}")
        return self

    @property
    def named_policies(self) -> dict[str, Policy]:
        return BUILT_IN | self.policies


def load_settings(workspace: Workspace, **flags: Any) -> Settings:
    """Merge the file, variables and flags that are not None. Raises `SettingsError`."""
    written = _read_file(workspace.settings_file)
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**(written | EnvSettingsSource(Settings)() | given))
    except ValueError as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise SettingsError(
            f"{cause}. Correct the flag, the FAILSOFT_* variable or {workspace.settings_file}."
        ) from None


def write_default_settings(workspace: Workspace) -> None:
    """Give a workspace the commented `failsoft.toml`, unless it has one."""
    if not workspace.settings_file.exists():
        replace_bytes(workspace.settings_file, (files() / "settings.toml").read_bytes())


def _read_file(path: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    for name in written:
        if name in _SECRETS:
            raise SettingsError(
                f"{name} may hold a secret, so it cannot be in {path}. Set FAILSOFT_{name.upper()}."
            )
        if name not in Settings.model_fields:
            raise SettingsError(f"{path} has the unknown key {name}. Correct it or remove it.")
    return written

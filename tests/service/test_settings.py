import re
from datetime import UTC, datetime

import pytest

from failsoft.errors import SettingsError
from failsoft.workspace.paths import Workspace
from failsoft.workspace.settings import Settings, load_settings, write_default_settings


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def test_flags_win_over_variables_which_win_over_the_file(workspace, monkeypatch):
    workspace.settings_file.write_text("http_port = 1\nworkers = 1\ndeadline_ms = 1")
    monkeypatch.setenv("FAILSOFT_HTTP_PORT", "2")
    monkeypatch.setenv("FAILSOFT_WORKERS", "2")
    monkeypatch.setenv("FAILSOFT_PORT", "tcp://10.0.0.1:8000")  # As Kubernetes sets it.
    settings = load_settings(workspace, http_port=3, workers=None)
    assert (settings.http_port, settings.workers, settings.deadline_ms) == (3, 2, 1)


def test_the_commented_file_shows_the_real_defaults(workspace):
    write_default_settings(workspace)
    text = workspace.settings_file.read_text()
    workspace.settings_file.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", text))
    settings = load_settings(workspace)
    assert settings.model_copy(update={"policies": {}}).model_dump() == Settings().model_dump()
    assert settings.policies["careful"].steps_of("customer_activity", "not_found")[-1] == "reject"


def test_a_file_from_notepad_is_read(workspace):
    workspace.settings_file.write_bytes(b'\xef\xbb\xbfpolicy = "zero"\r\n')
    assert load_settings(workspace).policy == "zero"


@pytest.mark.parametrize(
    ("given", "hour"), [("2011-12-10", 0), ("20111210", 0), ("2011-12-10T05:00+02:00", 3)]
)
def test_a_date_is_utc_unless_it_has_an_offset(workspace, given, hour):
    assert load_settings(workspace, as_of=given).as_of == datetime(2011, 12, 10, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("deadline = 5", "unknown key deadline"),
        ("deadline_ms = 0", "deadline_ms"),
        ("policy = zero", "not valid TOML"),
        ('policy = "best"', "one of auto"),
        ('as_of = "2011"', "as_of"),
        ('[policies.auto]\nsteps = ["zero"]', "built in"),
        ('[policies.p]\nstep = ["zero"]', "policies.p.step: unknown key"),
        ('[policies.p]\nsteps = ["snapshot"]', "then one of"),
        ('[policies.p.views.v]\ntimeout = ["stale", "snapshot", "zero"]', "in that order"),
        ('api_key = "top-secret"', "FAILSOFT_API_KEY"),
    ],
)
def test_a_mistake_is_named(workspace, text, cause):
    workspace.settings_file.write_text(text)
    with pytest.raises(SettingsError, match=cause) as raised:
        load_settings(workspace)
    assert "top-secret" not in str(raised.value)

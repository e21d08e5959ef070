from failsoft.workspace.settings import load_settings
from failsoft_offline.applications import application_of
from failsoft_offline.replay import experiment


def replay(workspace, choices, out, on_resume=lambda _: None, *, data=None, label=None):
    """Replay a workspace as `failsoft replay` does."""
    source = application_of(workspace, load_settings(workspace)).replay_source(None, data, label)
    return experiment.replay(workspace, source, choices, out, on_resume)

import json
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.running import running

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
PINS = (ROOT / "constraints.txt").read_text()
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def test_the_readmes_request_gets_its_response_from_the_demo(tmp_path, monkeypatch):
    (request,) = re.findall(r"^curl .*/v1/score .*", README, re.MULTILINE)
    shown = json.loads(re.search(r"```json\n(.*?)```", README, re.DOTALL)[1])
    python = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    with running("demo", "--dir", "failsoft-workspace") as demo:
        exec(python, variables := {})
        command = request.replace("localhost:8000", f"--noproxy '*' {demo.url}")
        answer = json.loads(subprocess.check_output(command, shell=True))
    # A model's id is a hash of its file, which differs between Python versions.
    # Older releases of scikit-learn than the pinned ones fit slightly other trees.
    is_pinned = f"scikit-learn=={version('scikit-learn')}\n" in PINS
    assert answer == shown | {
        "score": pytest.approx(shown["score"], abs=5e-5 if is_pinned else 0.05),
        "model": answer["model"],
    }
    assert variables["answer"].score == variables["frame"]["score"][3] == answer["score"]


def test_the_readmes_table_is_the_replay_pages():
    table = re.search(r"(^\| failure.*\n)(\|.*\n)+", README, re.MULTILINE)[0]
    assert table in (ROOT / "docs" / "replay.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]

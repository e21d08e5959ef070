"""`failsoft doctor`."""

import re

from typer import Exit, echo

from failsoft_cli.app import DEFAULT_DIR, Clock, Dir, app, application_at, quoted
from failsoft_cli.printing import counted


@app.command()
def doctor(directory: Dir = DEFAULT_DIR, as_of: Clock = None) -> None:
    """Check the configuration, the store, the model and the snapshot against each other."""
    from failsoft_offline.doctor.checks import run_checks

    findings = list(run_checks(application_at(directory, as_of=as_of)))
    width = max(len(finding.subject) for finding in findings)
    for finding in findings:
        verdict = "WRONG" if finding.verdict == "wrong" else finding.verdict
        text = re.sub(r"`(failsoft [^`]+)`", lambda it: quoted(it[1], directory), finding.text)
        echo(f"{verdict:<7}{finding.subject:<{width}}  {text}")
    if wrong := sum(finding.verdict == "wrong" for finding in findings):
        echo(f"Found {counted(wrong, 'fault')}.")
        raise Exit(1)
    notes = sum(finding.verdict == "note" for finding in findings)
    echo(f"Found no fault, and made {counted(notes, 'note')}." if notes else "All is well.")

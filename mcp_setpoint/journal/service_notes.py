"""What became of each run's services."""

import json
from pathlib import Path

from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.rules.evals.run import Stage
from mcp_setpoint.rules.evals.service_notes import ServiceNote, SuiteNotes


def record(journal: Journal, number: int, of_suite: SuiteNotes) -> None:
    journal.query("PRAGMA secure_delete = ON")  # what this replaces may quote an eval that is hidden later
    row = (number, of_suite.stage, of_suite.folder, json.dumps([note._asdict() for note in of_suite.notes]))
    journal.query("INSERT OR REPLACE INTO service_notes VALUES (?, ?, ?, ?)", *row)


def of_run(journal: Journal, number: int) -> list[ServiceNote]:
    found = []
    for stage, body in journal.query("SELECT stage, body FROM service_notes WHERE run = ? ORDER BY rowid", number):
        for stored in json.loads(body):
            note = ServiceNote(**stored)
            found.append(note._replace(cause=tuple(note.cause), evals=tuple(note.evals), stage=Stage(stage)))
    return found


def erase(journal: Journal, workspace: Path, path: str) -> None:
    """Those of the runs in which this eval was visible. A service may have repeated what it was sent."""
    journal.query("PRAGMA secure_delete = ON")
    journal.query(
        "DELETE FROM service_notes WHERE stage != 'hidden' AND run IN ("
        "SELECT runs.id FROM runs JOIN run_terms ON run = runs.id, json_tree(terms)"
        " WHERE workspace = ? AND key = json_extract(?, '$') AND json_tree.path IN ('$.evals', '$.finished'))",
        *(str(workspace), json.dumps(path)),  # as the terms spell a name that is not UTF-8
    )

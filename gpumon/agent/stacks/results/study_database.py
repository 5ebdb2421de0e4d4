"""This module reads a study's latest trials from its SQLite file, as Optuna's cache lags behind."""

import contextlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any, Optional

from gpumon.agent.stacks.results.noted import Noted

URL_PREFIX = "sqlite:///"
_STATES = ("RUNNING", "COMPLETE", "PRUNED", "FAIL")
_TRIALS = """SELECT trial_id, number, state, datetime_start, datetime_complete
    FROM trials JOIN studies USING (study_id) WHERE study_name = ? AND number >= ?"""
_VALUES = "SELECT value FROM trial_values WHERE trial_id = ? ORDER BY objective"
_REPORTED = "SELECT step, intermediate_value FROM trial_intermediate_values WHERE trial_id = ?"
_PARAMETERS = (
    "SELECT param_name, param_value, distribution_json FROM trial_params WHERE trial_id = ?"
)


def trials_in(file: Path, study_name: str, first: int) -> list[Noted]:
    """Return the trials from this number on, in the form in which the companion notes them."""
    try:
        import sqlite3  # Some Pythons are built without it.
    except ImportError:
        return []
    failures = (sqlite3.Error, OSError, ValueError, LookupError, TypeError)
    with contextlib.suppress(*failures):
        study = sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=1, uri=True)
        with contextlib.closing(study):
            rows = study.execute(_TRIALS, (study_name, first)).fetchall()
            return [_trial(study, *row) for row in rows if row[2] in _STATES]
    return []


def _trial(study: Any, key: int, number: int, state: str, began: str, ended: str) -> Noted:
    values = [value for (value,) in study.execute(_VALUES, (key,))]
    parameters = study.execute(_PARAMETERS, (key,))
    return Noted(
        {
            "_number": number,
            "state": _STATES.index(state),
            "_datetime_start": _moment(began),
            "datetime_complete": _moment(ended),
            "_values": (len(values), values, []),
            "intermediate_values": sorted(study.execute(_REPORTED, (key,))),
            "_params": [(name, _parameter(value, kind)) for name, value, kind in parameters],
        }
    )


def _moment(text: Optional[str]) -> Optional[float]:
    return (datetime.fromisoformat(text) - datetime.min).total_seconds() if text else None


def _parameter(stored: float, distribution: str) -> object:
    """Undo Optuna's storing of each parameter as a float, which for a choice is its index."""
    kind = json.loads(distribution)
    if "choices" in kind["attributes"]:
        return kind["attributes"]["choices"][int(stored)]
    return int(stored) if kind["name"].startswith("Int") else stored

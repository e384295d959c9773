"""`lhm init`: a study file to start from, with guesses from the names of a file's columns."""

import json
import os
import re
from pathlib import Path

import pandas as pd

from lhm_helpers.cohort import columns
from lhm_helpers.cohort.reading import wide
from lhm_helpers.cohort.reading.table import Reading, read_tables
from lhm_helpers.errors import InputError
from lhm_helpers.study.file import Columns, Study
from lhm_helpers.study.glance import glance, suspect_codes

# What each role, and the calcium score, is commonly called. The first that is found is taken.
_USUAL = {
    "id": (
        "id patient patient_id pid subject subject_id participant "
        "participant_id person person_id seqn"
    ),
    "time": "time years year visit_time visit_date date",
    "event_time": "event_time follow_up followup futime event_date end_date",
    "event": "event died dead death status",
    "entry": "entry entry_time",
    "cluster": "cluster family family_id",
    "study": "study cohort",
    "age": "age age_at_visit age_at_scan",
    "score": "cac agatston calcium score",
}
_MOST_GUESSED = 30


def _quoted(name: object) -> str:
    """As YAML that reads back as exactly this text."""
    text = str(name)
    return (
        text
        if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_./-]*", text) and text != "null"
        else json.dumps(text, ensure_ascii=not text.isprintable())
    )


def _comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def _list(names: list[str]) -> str:
    return f"[{', '.join(map(_quoted, names))}]"


def _guess_roles(cells: pd.DataFrame, wanted: list[str]) -> dict[str, str]:
    headings = {columns.plain(each).replace(" ", "_").replace("-", "_"): each for each in cells}
    found = {
        role: [headings[name] for name in _USUAL.get(role, "").split() if name in headings]
        for role in wanted
    }
    return {role: names[0] for role, names in found.items() if names}


def _changes(cells: pd.DataFrame, heading: str, roles: dict[str, str]) -> bool:
    people = [roles[role] for role in ("study", "id") if role in roles]
    return "id" in roles and (cells.groupby(people)[heading].nunique() > 1).any()


def _guess_keys(kind: type[Study], cells: pd.DataFrame, roles: dict[str, str]) -> dict[str, str]:
    """Markers are the numbers that change within a person. Covariates are left to the user."""
    guesses = {}
    if "score" in roles:
        guesses["score"] = _quoted(roles.pop("score"))
    if "age" in roles and "age_at_entry" in kind.uses and not _changes(cells, roles["age"], roles):
        roles["age_at_entry"] = roles.pop("age")
    if "markers" in kind.model_fields:
        numbers = [
            name
            for name in cells
            if name not in roles.values() and not columns.is_text(cells[name])
        ]
        numbers = [
            name for name in numbers if columns.plain(name) != "age" and cells[name].nunique() > 10
        ]
        markers = [name for name in numbers[: 3 * _MOST_GUESSED] if _changes(cells, name, roles)]
        guesses["markers"] = _list(markers[:_MOST_GUESSED]) if markers else ""
    if "event" in roles and not cells[roles["event"]].dropna().isin([0, 1]).all():
        guesses["event_value"] = ""
    return guesses


def _hints(cells: pd.DataFrame, roles: dict[str, str]) -> dict[str, str]:
    """Values for keys that the file seems to call for. They stay comments until the user agrees."""
    hints = {}
    if codes := {
        name: found
        for name in cells
        if name != roles.get("id") and (found := suspect_codes(cells[name]))
    }:
        each = (
            f"{_quoted(name)}: [{', '.join(f'{code:g}' for code in found)}]"
            for name, found in codes.items()
        )
        hints["missing"] = "{" + ", ".join(each) + "}"
    if "id" in roles and cells[roles["id"]].is_unique and (stems := wide.stems(cells)):
        hints["wide"] = _list(stems)
    return hints


def write_template(
    chapter: str,
    kind: type[Study],
    data: Path,
    out: Path,
    sheet: str | None,
    encoding: str | None,
    overwrite: bool,
) -> list[str]:
    """Write the study file. Returns the keys that it leaves for the user to fill in."""
    if out.exists() and (not overwrite or out.resolve() == data.resolve()):
        raise InputError(f"{out} exists. Choose another name with --out, or add --overwrite.")
    cells = read_tables({"visits": data}, (), (), Reading(encoding, sheet), None)[0].cells
    roles = _guess_roles(
        cells, [*kind.needs, *kind.uses, *["score"] * ("score" in kind.model_fields)]
    )
    values = _guess_keys(kind, cells, roles) | {
        "data": _quoted(Path(os.path.relpath(data, out.parent)).as_posix())
    }
    values |= {
        key: _quoted(value) for key, value in [("sheet", sheet), ("encoding", encoding)] if value
    }
    hints, fields = _hints(cells, roles), kind.model_fields

    def entry(key: str) -> list[str]:
        active = key in values or fields[key].is_required()
        line = f"{key}: {values.get(key, hints.get(key, ''))}".rstrip()
        return [_comment(fields[key].description or ""), line if active else f"#{line}", ""]

    lines = [
        _comment(f"A study for `lhm run {chapter}`. The names below are guesses: check each one."),
        "#",
    ]
    lines += [_comment(f"{data.name} has {len(cells):,} rows, and these columns:")]
    lines += [_comment(f"  {name}: {glance(cells[name])}") for name in cells]
    lines += ["", *entry("data"), _comment(fields["columns"].description or ""), "columns:"]
    for role in (*kind.needs, *kind.uses):
        line = f"{role}: {_quoted(roles[role])}" if role in roles else f"{role}:"
        line = line if role in roles or role in kind.needs else f"#{line}"
        lines.append(f"  {line:<28} {_comment(Columns.model_fields[role].description or '')}")
    own = [key for key in fields if key not in Study.model_fields]
    unwanted = {"folder", "data", "columns"} | (
        set() if "event" in kind.needs else {"event_value", "competing_value"}
    )
    lines += ["", _comment("To use an option, take away the # before it and give it a value."), ""]
    lines += [
        line for key in [*own, *Study.model_fields] if key not in unwanted for line in entry(key)
    ]
    try:
        out.write_text("\n".join(lines), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    blanks = [role for role in kind.needs if role not in roles]
    return blanks + [
        key
        for key in fields
        if key != "folder" and not values.get(key, not fields[key].is_required())
    ]

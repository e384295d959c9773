"""The book's page of commands and study keys, written from their own help texts."""

import inspect
from collections.abc import Iterable
from typing import Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from lhm_helpers.chapters import find_chapter
from lhm_helpers.cli import app
from lhm_helpers.study.data import Columns
from lhm_helpers.study.file import Study
from tools.contents import in_book_order


def markdown_table(headings: list[str], rows: Iterable[Iterable[str]]) -> list[str]:
    lines = [headings, ["---"] * len(headings), *rows]
    return [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    ] + [""]


def _code(value: object) -> str:
    return f"`{value}`" if value else ""


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, list):
        value = ", ".join(value) or None
    return "" if value is None or isinstance(value, dict | BaseModel) else f"`{str(value).lower()}`"


def _keys(fields: dict[str, FieldInfo]) -> list[str]:
    rows = (
        [f"`{key}`", field.description or "", _default(field)]
        for key, field in fields.items()
        if key != "folder"
    )
    return markdown_table(["Key", "Meaning", "Default"], rows)


def commands_page() -> str:
    """Every command, and every key of a study file."""
    lines = [
        "# Commands and study files",
        "",
        "[Run a chapter on your own data](own-data) shows these in use.",
        "",
    ]
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join(
            each.name.upper() if each.required else f"[{each.name.upper()}]" for each in arguments
        )
        rows = [
            [
                f"`{each.name.upper() if each in arguments else each.opts[0]}`",
                each.help or "",
                "required" if each.required else _code(each.default),
            ]
            for each in command.params
        ]
        lines += [
            f"## `lhm {name} {usage}`",
            "",
            inspect.cleandoc(command.help),
            "",
            *markdown_table(["Option", "Meaning", "Default"], rows),
        ]
    lines += [
        "## Keys of every study file",
        "",
        *_keys(Study.model_fields),
        "The [roles](#roles) under `columns` are:",
        "",
    ]
    lines += markdown_table(
        ["Role", "Meaning"],
        ([f"`{key}`", field.description or ""] for key, field in Columns.model_fields.items()),
    )
    for chapter in in_book_order():
        kind = find_chapter(chapter).study
        shared = {key: field.description for key, field in Study.model_fields.items()}
        own = {
            key: field
            for key, field in kind.model_fields.items()
            if field.description != shared.get(key, "")
        }
        needs = ", ".join(f"`{role}`" for role in kind.needs) or "none"
        lines += [f"## Keys for `{chapter}`", "", f"Roles that it needs: {needs}.", "", *_keys(own)]
    return "\n".join(lines)

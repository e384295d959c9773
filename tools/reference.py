"""The book's reference pages, written from the code's own signatures and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import lhm_helpers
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
                "required" if each.required else f"`{each.default}`" * bool(each.default),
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


def _call(name: str, thing: Any) -> str:
    signature = inspect.signature(thing)
    bare = [
        each.replace(annotation=each.empty)
        for key, each in signature.parameters.items()
        if key != "self"
    ]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def _prose(thing: Any) -> list[str]:
    """A docstring as Markdown, with its list of arguments or attributes as a table."""
    whole, _, returned = (inspect.getdoc(thing) or "").partition("\nReturns:\n")
    text, *listed = re.split(r"^(?:Args|Attributes):\n", whole, flags=re.MULTILINE)
    lines = [text, ""]
    for block in listed:
        entries = re.findall(r"^    ([*\w][*\w, ]*): (.*(?:\n {8}.*)*)", block, re.MULTILINE)
        lines += markdown_table(
            ["Name", "Meaning"],
            ([f"`{name}`", " ".join(meaning.split())] for name, meaning in entries),
        )
    return lines + [f"**Returns.** {' '.join(returned.split())}", ""] * bool(returned)


def _members(kind: type, inherited: type = object) -> list[str]:
    rows = []
    for name, member in inspect.getmembers(kind):
        if (
            not name.startswith("_")
            and not hasattr(inherited, name)
            and (inspect.isfunction(member) or isinstance(member, property))
            and inspect.getdoc(member)
        ):
            first = " ".join((inspect.getdoc(member) or "").split("\n\n")[0].split())
            rows.append(
                [f"`{name if isinstance(member, property) else _call(name, member)}`", first]
            )
    return markdown_table(["Member", "Meaning"], rows) if rows else []


def api_page() -> str:
    """Every public name, and what can be asked of each kind of fit."""
    from lhm_helpers.calcium.fitted import CalciumFit
    from lhm_helpers.composite.fit import CompositeFit
    from lhm_helpers.joint.fitted import JointFit
    from lhm_helpers.joint.process.fit import ProcessFit
    from lhm_helpers.pooling.fitted import PooledFit
    from lhm_helpers.result import Result
    from lhm_helpers.stroke.fit import BackwardFit

    lines = [
        "# Python reference",
        "",
        "Each name is an attribute of `lhm_helpers`, which the book imports as `lhm`.",
        "",
    ]
    for name in lhm_helpers.__all__:
        thing = getattr(lhm_helpers, name)
        lines += [f"## `{name}`", ""]
        if inspect.isfunction(thing):
            lines += [
                "```text",
                textwrap.fill(_call(name, thing), 76, subsequent_indent="    "),
                "```",
                "",
            ]
        lines += _prose(thing) + (_members(thing) if inspect.isclass(thing) else [])
    lines += ["## What a fit gives", "", "### Every fit", "", *_members(Result)]
    for kind in (JointFit, ProcessFit, BackwardFit, CalciumFit, CompositeFit, PooledFit):
        lines += [f"### `{kind.__name__}`", "", *_members(kind, Result)]
    return "\n".join(lines)

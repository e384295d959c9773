"""Executing a notebook, so that a section which fails stops only itself."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from signal import Signals

import papermill
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_output

from lhm_helpers.errors import InputError
from lhm_helpers.report.kernel import Kernel, kernel_for
from lhm_helpers.report.markup import notice
from lhm_helpers.report.notebook import section_of
from lhm_helpers.report.record import COMPLETE, UNFINISHED

SET_UP = "common"
_MORE_MEMORY = "Run it again with more memory, or leave the section out with `analyses`."


@dataclass(frozen=True)
class Failure:
    """`reason` may go into a report. `detail` may name people. `signal` is one that caused it."""

    reason: str
    detail: str
    signal: int = 0


@dataclass(frozen=True)
class Progress:
    """The cells that have run, and the `status` and `sections` of `run.json`."""

    notebook: NotebookNode
    status: str
    sections: dict[str, str]


def _explain(error: NotebookNode) -> Failure:
    """An exception in a cell. One whose cause is the data or the machine needs no traceback."""
    if error.ename == InputError.__name__:
        return Failure(error.evalue.partition("\n")[0], error.evalue)
    if error.ename in ("MemoryError", "TerminatedWorkerError"):
        reason = f"It ran out of memory, or a worker was killed. {_MORE_MEMORY}"
        return Failure(reason, reason)
    if system := re.match(r"\[(?:Errno|WinError) \d+\] ([^:]+)", error.evalue):
        reason = f"A file could not be written or read: {system[1]}."
        return Failure(reason, f"{reason}\n{error.evalue}")
    traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
    return Failure(f"It stopped on an unexpected {error.ename}.", traceback)


def _run_cell(kernel: Kernel, cell: NotebookNode, index: int) -> tuple[Failure | None, bool]:
    """Why a cell failed, if it did, and whether the kernel can go on."""
    try:
        kernel.run(cell, index)
    except DeadKernelError:
        if kernel.signal:
            reason = f"The run was interrupted ({Signals(kernel.signal).name})."
        else:
            reason = f"Its Python process died, most likely for lack of memory. {_MORE_MEMORY}"
        return Failure(reason, reason, kernel.signal), False
    errors = [output for output in cell.outputs if output.output_type == "error"]
    return _explain(errors[0]) if errors else None, True


def _with_parameters(notebook: NotebookNode, parameters: dict[str, str | None]) -> NotebookNode:
    """A copy, with papermill's cell of parameters."""
    # papermill itself only warns of a parameter that the notebook does not have.
    unknown = set(parameters) - set(papermill.inspect_notebook(notebook))
    if unknown:
        raise InputError(f"The notebook has no parameter {', '.join(sorted(unknown))}.")
    notebook = papermill.execute_notebook(notebook, None, parameters, prepare_only=True)
    for part in (notebook, *notebook.cells):
        part.metadata.pop("papermill", None)
    return notebook


def _progress(
    notebook: NotebookNode, ran: list[int], failures: dict[str, Failure], ended: bool
) -> Progress:
    sections = {name: COMPLETE for name in map(section_of, notebook.cells) if name}
    for index, cell in enumerate(notebook.cells):
        if index not in ran and (name := section_of(cell)):
            sections[name] = UNFINISHED
    sections |= {name: f"failed: {failure.reason}" for name, failure in failures.items()}
    if not ended:
        status = UNFINISHED
    elif any(failure.signal for failure in failures.values()):
        status = "interrupted"
    else:
        status = "failed" if failures else COMPLETE

    cells = [notebook.cells[index] for index in ran]
    waiting = ", ".join(f"`{name}`" for name, state in sections.items() if state == UNFINISHED)
    if waiting:
        note = f"## This report is not complete\n\nThe run had yet to finish: {waiting}."
        cells.append(new_markdown_cell(note))
    return Progress(NotebookNode(notebook, cells=cells), status, sections)


def execute(
    notebook: NotebookNode,
    parameters: dict[str, str | None],
    save: Callable[[Progress], None] = lambda _: None,
) -> tuple[NotebookNode, dict[str, Failure]]:
    """Run a notebook. Returns it with its outputs, and why each failed section failed.

    `save` is called as each section ends, and once more however the run ends.
    """
    notebook = _with_parameters(notebook, parameters)
    sections = [section_of(cell) or SET_UP for cell in notebook.cells]
    failures: dict[str, Failure] = {}
    ran, announced = [], SET_UP
    with kernel_for(notebook) as kernel:
        for index, (section, cell) in enumerate(zip(sections, notebook.cells, strict=True)):
            if section in failures:
                continue
            ran.append(index)
            if cell.cell_type == "code":
                if section not in (announced, SET_UP):
                    print(f"Running the {section} section", file=sys.stderr, flush=True)
                    announced = section
                failure, alive = _run_cell(kernel, cell, index)
                if failure:
                    failures[section] = failure
                    text = notice(f"This section did not finish. {failure.reason}")
                    cell.outputs = [each for each in cell.outputs if each.output_type != "error"]
                    cell.outputs.append(new_output("display_data", {"text/html": text}))
                if not alive or SET_UP in failures:
                    break
            later = sections[index + 1 :]
            if later and (section in failures or section not in later):
                save(_progress(notebook, ran, failures, ended=False))
        progress = _progress(notebook, ran, failures, ended=True)
        save(progress)
    return progress.notebook, failures

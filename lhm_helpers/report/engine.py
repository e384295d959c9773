"""Executing a notebook under papermill, so that a section which fails stops only itself."""

import os
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbformat import NotebookNode
from papermill.engines import Engine, papermill_engines

from lhm_helpers.errors import InputError
from lhm_helpers.report.markup import notice
from lhm_helpers.report.notebook import section_of
from lhm_helpers.tasks import PROGRESS_TO_TERMINAL

SET_UP = "common"


@dataclass(frozen=True)
class Failure:
    """`reason` may go into a report. `detail` may name people."""

    reason: str
    detail: str


class _OwnPython(AsyncKernelManager):
    """A kernel on this interpreter, whatever kernels the user has installed."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def _failure(error: NotebookNode) -> Failure:
    if error.ename == InputError.__name__:
        return Failure(error.evalue.partition("\n")[0], error.evalue)
    traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
    return Failure(f"It stopped on an unexpected {error.ename}.", traceback)


def _let_exit(client: NotebookClient) -> None:
    """Let the kernel end by itself. A shutdown request kills it before its workers are tidied."""
    channel: Any = client.kc
    manager: Any = client.km
    channel.execute("exit", store_history=False)
    deadline = time.monotonic() + 10
    while run_sync(manager.is_alive)() and time.monotonic() < deadline:
        time.sleep(0.05)


class _SectionEngine(Engine):
    @classmethod
    def execute_managed_notebook(
        cls, nb_man: Any, kernel_name: str, failures: dict[str, Failure], **_: Any
    ) -> None:
        notebook = nb_man.nb
        client = NotebookClient(
            notebook,
            kernel_name=kernel_name,
            kernel_manager_class=_OwnPython,
            allow_errors=True,
            record_timing=False,
            timeout=None,
            extra_arguments=["--IPKernelApp.capture_fd_output=False", "--log-level=ERROR"],
        )
        ran, announced = [], None
        with client.setup_kernel(env=os.environ | {PROGRESS_TO_TERMINAL: "1"}):
            for index, cell in enumerate(notebook.cells):
                section = section_of(cell) or SET_UP
                if section in failures or SET_UP in failures:
                    continue
                ran.append(cell)
                if cell.cell_type != "code":
                    continue
                if section not in (announced, SET_UP):
                    print(f"Running the {section} section", file=sys.stderr, flush=True)
                    announced = section
                client.execute_cell(cell, index)
                for k, output in enumerate(cell.outputs):
                    if output.output_type == "error":
                        failures[section] = _failure(output)
                        text = notice(f"This section did not finish. {failures[section].reason}")
                        cell.outputs[k] = nbformat.v4.new_output(
                            "display_data", {"text/html": text}
                        )
            _let_exit(client)
        notebook.cells = ran


papermill_engines.register("lhm", _SectionEngine)


def execute(
    notebook: NotebookNode, parameters: dict[str, str | None]
) -> tuple[NotebookNode, dict[str, Failure]]:
    """Run a notebook. Returns it with its outputs, and why each failed section failed."""
    failures: dict[str, Failure] = {}
    with TemporaryDirectory() as scratch:
        source = Path(scratch, "chapter.ipynb")
        nbformat.write(notebook, source)
        # papermill itself only warns of a parameter that the notebook does not have.
        unknown = set(parameters) - set(papermill.inspect_notebook(source))
        if unknown:
            raise InputError(f"The notebook has no parameter {', '.join(sorted(unknown))}.")
        options = {"engine_name": "lhm", "kernel_name": "python3", "progress_bar": False}
        executed = papermill.execute_notebook(
            source, None, parameters, cwd=scratch, failures=failures, **options
        )
    executed.metadata.pop("papermill", None)
    for cell in executed.cells:
        cell.metadata.pop("papermill", None)
    return executed, failures

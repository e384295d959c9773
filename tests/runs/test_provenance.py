"""However a module is imported, a change to it must change the key of stored results."""

import pytest

from lhm_helpers.tasks import provenance


def forget():
    for function in (provenance.imported_by, provenance.source_digest, provenance._lazy_names):
        function.cache_clear()


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """Writes a task's module into a small package, and finds the files whose edits are seen."""
    package = tmp_path / "lhm_helpers"
    for name in ["__init__", "unused", "work/__init__", "work/near", "model/__init__", "model/fit"]:
        (package / name).parent.mkdir(exist_ok=True)
        (package / f"{name}.py").touch()
    (package / "model/plots.py").write_text("from . import fit\n")
    (package / "__init__.pyi").write_text("from .model.fit import fit_joint as fit_joint\n")
    (package / "model/__init__.pyi").write_text("from .fit import Priors as Priors\n")
    monkeypatch.setattr(provenance, "_ROOT", tmp_path)
    monkeypatch.setattr(provenance, "_LIBRARIES", [])

    def digest():
        forget()
        return provenance.source_digest(frozenset(["lhm_helpers.work.task"]))

    def find(source):
        (package / "work/task.py").write_text(source)
        seen = set()
        for path in package.rglob("*.py"):
            before = digest()
            path.write_text(path.read_text() + "\n# edited")
            if digest() != before:
                seen.add(path.relative_to(package).with_suffix("").as_posix())
        return seen

    yield find
    forget()


OWN = {"__init__", "work/__init__", "work/task"}
FIT = {"model/__init__", "model/fit"}


@pytest.mark.parametrize(
    ("source", "others"),
    [
        ("import numpy as lhm; lhm.fit_joint", set()),
        ("import lhm_helpers", set()),
        ("import lhm_helpers.model.fit", FIT),
        ("import os, lhm_helpers.model.fit as fitting", FIT),
        ("from lhm_helpers.model import fit as fitting", FIT),
        ("from lhm_helpers.model.fit import *", FIT),
        ("from lhm_helpers.model.plots import draw", FIT | {"model/plots"}),
        ("from . import near", {"work/near"}),
        ("from .near import thing", {"work/near"}),
        ("from ..model.fit import fit_joint", FIT),
        ("from .. import fit_joint", FIT),
        ("from lhm_helpers import fit_joint as fit", FIT),
        ("from lhm_helpers import *", FIT),
        ("import lhm_helpers as models; models.fit_joint()", FIT),
        ("import lhm_helpers as lhm; lhm.model.fit.fit_joint()", FIT),
        ("import lhm_helpers as lhm; lhm.model.Priors()", FIT),
        ("from lhm_helpers.model import Priors", FIT),
        ("import lhm_helpers as lhm; getattr(lhm, name)", FIT),
        ("import lhm_helpers.work.near; lhm_helpers.fit_joint()", FIT | {"work/near"}),
        ("def task():\n    import lhm_helpers.model.fit", FIT),
        ("def a():\n    from . import near as x\ndef b():\n    import os as x", {"work/near"}),
    ],
)
def test_an_edit_is_seen_in_just_the_modules_that_are_used(watched, source, others):
    assert watched(source) == OWN | others

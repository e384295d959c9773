"""What the examples in the package's docstrings take for granted."""

import pytest

import lhm_helpers as lhm


@pytest.fixture(autouse=True)
def examples_run_in_an_empty_folder(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["lhm"] = lhm
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

"""The order of the tests, and what the examples in the package's docstrings take for granted."""

import pytest

import lhm_helpers as lhm


def pytest_collection_modifyitems(items):
    """Put the files that run a whole chapter first, so that no core ends the run alone."""
    items.sort(key=lambda item: item.path.suffix != ".ipynb" and item.path.stem != "test_own_data")


@pytest.fixture(autouse=True)
def examples_run_in_an_empty_folder(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["lhm"] = lhm
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

"""The book's table of contents."""

import yaml

from lhm_helpers.resources import resource


def in_book_order() -> list[str]:
    """The chapters' names."""
    parts = yaml.safe_load(resource("_toc.yml").read_text(encoding="utf-8"))["parts"]
    pages = [page["file"] for part in parts for page in part["chapters"]]
    return [page.removeprefix("notebooks/") for page in pages if page.startswith("notebooks/")]

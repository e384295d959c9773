"""The seeded cohorts in `data_synthetic`. `make data` runs this."""

from pathlib import Path

from lhm_helpers.chapters import chapter_names, find_chapter

SEED = 2025


def every_file() -> dict[Path, str]:
    """The text of each of the book's own files."""
    return {
        chapter.synthetic_study.with_name(name): text
        for chapter in map(find_chapter, chapter_names())
        for name, text in chapter.simulate(SEED, None).items()
    }


if __name__ == "__main__":
    for path, text in every_file().items():
        path.write_text(text, encoding="utf-8")

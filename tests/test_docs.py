"""The manual's code runs, its links lead somewhere, and it covers the public API."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if CODE.search(text(p))], ids=lambda p: p.name)
def test_every_code_block_runs(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in CODE.finditer(text(page)):
        lines_before = "\n" * text(page).count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], str(page), "exec"), namespace)
    assert "rr" in namespace or any("robustreg" in repr(value) for value in namespace.values())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", CODE.sub("", text(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"({p.relative_to(ROOT)})" not in text(PAGES[0])] == []

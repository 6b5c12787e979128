"""The manual's code runs, its links lead somewhere, and its site covers the public API."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

from tests.test_docstrings import PUBLIC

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
    pages = [page for page in PAGES[1:] if page != ROOT / "docs/index.md"]  # The site's own start.
    assert [p.name for p in pages if f"({p.relative_to(ROOT)})" not in text(PAGES[0])] == []


@pytest.mark.slow
def test_the_site_has_every_page_and_public_name_and_loads_nothing_from_elsewhere(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    links = re.findall(r'href="([^"#]+)\.html"', text(tmp_path / "index.html"))
    assert {*links} >= {p.relative_to(ROOT / "docs").with_suffix("").as_posix() for p in PAGES[1:]}
    api = "".join(map(text, (tmp_path / "reference/api").glob("*.html")))
    assert [name for name in PUBLIC if f'id="{name}"' not in api] == []
    assert 'id="robustreg.estimators.RobustRegressor.fit"' in api
    assert re.findall(r'id="robustreg[\w.]*\._\w+', api) == []
    loads = re.compile(r"""(?:\bsrc=|<link[^>]*\bhref=|url\(|@import\s*)["']?([^"')\s>]+)""")
    files = [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]
    loaded = {address for file in files for address in loads.findall(text(file))}
    assert "style.css" in loaded
    assert [address for address in loaded if re.match(r"(\w+:)?//", address)] == []

"""What MkDocs needs beyond the pages: the API from the docstrings, and a navigation from folders.

Pages are written to be read in the repository too, so their links may lead out of docs/. The
files that they lead to are copied into the site.
"""

import inspect
import json
import os
import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

import robustreg

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
SECTIONS = {
    "tutorial": "Tutorial",
    "how-to": "How-to guides",
    "explanation": "Explanation",
    "reference": "Reference",
}
FAMILIES = ("losses", "norms", "sets", "errors")
"""Modules whose names are exported from the top level, and get a page each."""

UPWARD_LINK = re.compile(r"(?<=\]\()(\.\./[^)#]+)[^)]*")


def api():
    """The title of each page of the API, and the objects on it by their full names."""
    top = {name: getattr(robustreg, name) for name in robustreg.__all__}
    pages = {"robustreg": {}}
    for family in FAMILIES:
        names = [name for name in import_module(f"robustreg.{family}").__all__ if name in top]
        pages[family.capitalize()] = {f"robustreg.{name}": top.pop(name) for name in names}
    pages["robustreg"] = {f"robustreg.{name}": value for name, value in top.items()}
    for name in sorted({*dir(robustreg)} - {*robustreg.__all__}):
        module = getattr(robustreg, name)
        pages[module.__name__] = {
            f"{module.__name__}.{n}": getattr(module, n) for n in module.__all__
        }
    return pages


def own_members(cls, public):
    """The public members of `cls`, less those that another library or a public base explains."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("robustreg")]
    explained = {name for base in ours[1:] if base in public for name in dir(base)}
    return [
        name
        for name in dict.fromkeys(name for base in reversed(ours) for name in vars(base))
        if not re.fullmatch(r"_.*|set_\w+_request", name)
        and name not in explained
        and hasattr(getattr(cls, name), "__get__")  # The default of a field is no member.
    ]


def on_files(files, config):
    pages = api()
    public = [value for objects in pages.values() for value in objects.values()]
    for title, objects in pages.items():
        lines = [f"# {title}"]
        for name, value in objects.items():
            lines.append(f"\n::: {name}")
            if inspect.isclass(value):
                members = own_members(value, public) or False
                # A result has attributes to read, and is not for users to construct.
                headings = inspect.getdoc(value).splitlines()
                options = {
                    "members": members,
                    "inherited_members": members,
                    "merge_init_into_class": "Parameters" in headings,
                }
                lines.append(f"    options: {json.dumps(options)}")
        files.append(File.generated(config, _api_page(title), content="\n".join(lines)))
    written = sorted(DOCS.rglob("*.md"), key=_reading_order)
    links = {(page.parent / link).resolve() for page in written for link in _upward_links(page)}
    for path in links:
        if path.is_file() and not path.is_relative_to(DOCS):
            files.append(File.generated(config, _copy_of(path), abs_src_path=str(path)))

    def within(folder):
        return [page.relative_to(DOCS).as_posix() for page in written if page.parent == folder]

    folders = dict.fromkeys([*SECTIONS, *(page.parent.name for page in written)])
    sections = {SECTIONS.get(name, name): within(DOCS / name) for name in folders}
    sections["Explanation"] += [page for page in within(DOCS) if page != "index.md"]
    sections["API"] = list(map(_api_page, pages))
    config.nav = ["index.md", *({title: uris} for title, uris in sections.items() if uris)]
    return files


def on_page_markdown(markdown, page, config, files):
    folder = (DOCS / page.file.src_uri).parent

    def relinked(link):
        path = (folder / link[1]).resolve()
        if path.is_relative_to(DOCS):
            return link[0]
        return Path(os.path.relpath(DOCS / _copy_of(path), folder)).as_posix()

    markdown = UPWARD_LINK.sub(relinked, markdown)
    return markdown + _index() if page.file.src_uri == "reference/index.md" else markdown


def _index():
    """Every public name, with the first paragraph of its docstring."""
    lines = []
    for title, objects in api().items():
        lines += ["", f"## {title}", "", "| Name | Summary |", "|---|---|"]
        for name, value in objects.items():
            summary = " ".join(inspect.getdoc(value).split("\n\n")[0].split())
            summary = re.sub(
                r"(`[^`]*`)|[|*\[]", lambda found: found[1] or "\\" + found[0], summary
            )
            lines.append(f"| [`{name.rpartition('.')[2]}`][{name}] | {summary} |")
    return "\n".join(lines)


def _api_page(title):
    return f"reference/api/{title.rpartition('.')[2].lower()}.md"


def _upward_links(page):
    return UPWARD_LINK.findall(page.read_text(encoding="utf-8"))


def _copy_of(path):
    """Where a file from outside docs/ goes. Markdown stays text, since its links would break."""
    return f"source/{path.relative_to(ROOT).as_posix()}" + ".txt" * (path.suffix == ".md")


def _reading_order(page):
    """The order of the README's table of pages. Any that it lacks come last."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    position = readme.rfind(f"({page.relative_to(ROOT).as_posix()})")
    return position < 0, position, page.name

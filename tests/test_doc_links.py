import re

from support import ROOT

DOCS = ROOT / "docs"
SOURCE_FOLDERS = ("benchmarks", "docs", "examples", "harness", "plugins", "scorers", "tasks", "tests")
SOURCE_SUFFIXES = (".py", ".md", ".yaml", ".jinja", ".js", ".R")
SOURCES = [
    path
    for folder in SOURCE_FOLDERS
    for path in sorted((ROOT / folder).rglob("*"))
    if path.suffix in SOURCE_SUFFIXES and "format_1" not in path.parts
]
PAGES = [*ROOT.glob("*.md"), *(path for path in SOURCES if path.suffix == ".md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in PAGES
        for link in links(page)
        if not resolves(link, page.parent, page)
    ]
    assert broken == []


def test_every_page_named_in_source_exists():
    named = [
        (path, link)
        for path in [*SOURCES, *ROOT.glob("*.md"), ROOT / "pyproject.toml"]
        for link in re.findall(r"(?<![\w/])docs/[\w/-]+\.(?:md|py|png)(?:#[\w-]+)?", path.read_text(encoding="utf-8"))
    ]
    assert named
    assert [f"{path.relative_to(ROOT)}: {link}" for path, link in named if not resolves(link, ROOT)] == []


def test_every_page_is_in_the_index():
    index = DOCS / "README.md"
    listed = {DOCS / link.partition("#")[0] for link in links(index)}
    assert set(DOCS.rglob("*.md")) - listed == {index}

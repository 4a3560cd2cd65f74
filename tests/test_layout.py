"""The package's shape, as docs/architecture.md describes it."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_run_down_the_table_of_packages():
    table = re.findall(
        r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert set(table) == {path.parent.name for path in ROOT.glob("wfcast/*/__init__.py")}
    upward = [
        f"{path.relative_to(ROOT)} imports {node.module}"
        for level, package in enumerate(table)
        for path in (ROOT / "wfcast" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom)
        and node.module.split(".")[:2] in [["wfcast", above] for above in table[:level]]
    ]
    assert not upward


def test_links_in_the_manual_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {file}#{anchor}"

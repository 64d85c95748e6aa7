"""The pages state the prover's rules. A page's first block is a prelude, which every other section starts with."""

from pathlib import Path

import pytest

from tests.checker.pages import Section, mismatches, sections

PAGES = Path(__file__).parent / "pages"
PLUGIN = Path(__file__).parent / "office.py"


@pytest.mark.parametrize(
    ("name", "prelude_is"),
    [*((page.stem, "an earlier snippet") for page in sorted(PAGES.glob("*.md"))), ("functions", "in the same snippet")],
)
def test_page(name, prelude_is, project):
    page = PAGES / f"{name}.md"
    (project / "office.py").write_text(PLUGIN.read_text())
    first, *rest = sections(page)
    ((_, prelude),) = first.snippets
    problems = []
    for section in rest:
        (offset, code), *later = section.snippets
        if prelude_is == "an earlier snippet":
            snippets = [*first.snippets, *section.snippets]
        else:
            snippets = [*first.snippets, (offset - prelude.count("\n"), prelude + code), *later]
        problems += mismatches(page, Section(section.title, section.config, snippets))
    assert rest
    assert not problems, "\n" + "\n".join(problems)

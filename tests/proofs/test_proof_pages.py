"""The pages state the prover's rules. A page's first block is a prelude, which every other section starts with."""

from pathlib import Path

import pytest

from tests.checker.pages import Section, mismatches, sections

PAGES = sorted((Path(__file__).parent / "pages").glob("*.md"))
PLUGIN = Path(__file__).parent / "office.py"


@pytest.mark.parametrize("prelude_is", ["an earlier snippet", "in the same snippet"])
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, prelude_is, project):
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

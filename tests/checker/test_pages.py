from pathlib import Path

import pytest

from tests.checker.pages import run_page

PAGES = sorted((Path(__file__).parent / "language").glob("*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, project):
    run_page(page)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("eval('1')", "unexpected"),
        ("1  # error: [unsafe]", "missing"),
        ("eval('1')  # error: [escape]", "missing"),
        ("eval('1')  # error: [unsafe] \"not in the message\"", "missing"),
    ],
)
def test_a_page_fails_unless_it_matches(project, line, complaint):
    (project / "page.md").write_text(f"# Title\n\n```python\n{line}\n```\n")
    with pytest.raises(AssertionError, match=f"page.md:4: {complaint}"):
        run_page(project / "page.md")

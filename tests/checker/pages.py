"""Runs a Markdown page of checker tests.

Each heading starts a session, and its ```python blocks are that session's snippets. They are checked, and never run.
`# error: [code]` marks a line that must get a diagnostic, and `"text"` after it must be in the message or the help.
Every expected and every actual diagnostic must match. A ```json block is the configuration: for the whole page if it
comes before the second heading, and otherwise for its own section.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from tacit import Config, Harness
from tacit.checker import Facts

_PART = re.compile(r"^```(\w*)\n(.*?)^```$|^#+ ([^\n]*)$", re.MULTILINE | re.DOTALL)
_EXPECTED = re.compile(r'# error: \[([\w-]+)\](?: "([^"]*)")?')


@dataclass
class Section:
    title: str
    config: dict
    snippets: list = field(default_factory=list)  # each with the line of the page before its first


def sections(page):
    text = Path(page).read_text()
    found = []
    for part in _PART.finditer(text):
        language, block, title = part.groups()
        if title is not None:
            found.append(Section(title, found[0].config if found else {}))
        elif language == "json":
            found[-1].config = json.loads(block)
        elif language == "python":
            found[-1].snippets.append((text.count("\n", 0, part.start()) + 1, block))
    return [section for section in found if section.snippets]


def mismatches(page, section):
    library = {"networkPermissions": ["*"]} | section.config.get("libraryConfig", {})
    gate, facts = Harness(Config.from_dict(section.config | {"libraryConfig": library}))._gate, Facts()
    for offset, code in section.snippets:
        verdict = gate.check(code, facts)
        facts = facts if verdict.diagnostics else verdict.facts
        actual = list(verdict.diagnostics)
        for number, line in enumerate(code.split("\n"), 1):
            for wanted, text in _EXPECTED.findall(line):
                matching = [
                    d for d in actual if (d.line, d.code) == (number, wanted) and text in f"{d.message} {d.help}"
                ]
                if matching:
                    actual.remove(matching[0])
                else:
                    yield f"{Path(page).name}:{offset + number}: missing [{wanted}] {text}"
        for each in actual:
            yield f"{Path(page).name}:{offset + each.line}: unexpected [{each.code}] {each.message} | {each.help}"


def run_page(page):
    """Check a page in the working directory, which is the allowed root."""
    found = sections(page)
    assert found, f"{page} has no snippets"
    problems = [problem for section in found for problem in mismatches(page, section)]
    assert not problems, "\n" + "\n".join(problems)

"""Runs a Markdown page of checker tests.

Each heading starts a session, and its ```python blocks are that session's snippets. They are checked, and never run.
`# error: [code]` marks a line that must get a diagnostic, and `"text"` after it must be in the message or the help.
Every expected and every actual diagnostic must match. A ```json block is the configuration: for the whole page if it
comes before the second heading, and otherwise for its own section.
"""

import functools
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


@functools.lru_cache(maxsize=4)
def _gate(config, folder):
    return Harness(Config.from_dict(json.loads(config)))._gate


def diagnostics(config, snippets):
    """Those of each snippet of a session."""
    library = {"networkPermissions": ["*"]} | config.get("libraryConfig", {})
    gate, facts = _gate(json.dumps(config | {"libraryConfig": library}), Path.cwd()), Facts()
    for code in snippets:
        verdict = gate.check(code, facts, {})
        facts = facts if verdict.diagnostics else verdict.facts
        yield list(verdict.diagnostics)


def mismatches(page, section):
    found = diagnostics(section.config, [code for _, code in section.snippets])
    for (offset, code), actual in zip(section.snippets, found, strict=True):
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

"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tacit import Config, Harness

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(*labels):
    for page in PAGES:
        text = page.read_text()
        for match in re.finditer(r"^```(.*)\n((?s:.*?))^```$", text, re.MULTILINE):
            if match[1] in labels:
                yield pytest.param(match[1], match[2], id=f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}")


@pytest.fixture
def sample(project):
    shutil.copytree(ROOT / "examples/project", project, dirs_exist_ok=True)


@pytest.mark.parametrize(("label", "code"), list(blocks("python", "python rejected", "python check")))
def test_agent_code(sample, label, code):
    with Harness(Config.load("tacit.json")) as harness:
        result = harness.check(code) if label == "python check" else harness.execute(code)
    assert result.status == ("rejected" if label == "python rejected" else "ok"), result


@pytest.mark.parametrize(("label", "code"), list(blocks("python host")))
def test_host_code(sample, label, code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("label", "text"), list(blocks("json")))
def test_json(label, text):
    assert isinstance(json.loads(text), dict | list)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    def leads_somewhere(name, anchor):
        target = page.parent / (name or page.name)
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        return target.exists() and anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text()))
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_demo():
    output = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True, check=True
    ).stdout
    told = re.findall(r"(?s)The model is told \((\w+)\):\n(.*?)\n  \w", output)
    assert [status for status, _ in told] == ["ok", "ok", "rejected"]
    assert "[impure]" in told[2][1]
    assert "Payroll: 226000" in output
    assert "226000" not in told[1][1]
    assert "sample-key" not in output
    assert output.endswith("No: there is no notes.txt.\n")

"""The three ways to name a plugin, with the examples of docs/plugins.md."""

import pathlib
import re
import sys

import pytest

from tacit import ConfigError
from tests.files.helper import lay_out

PAGE = (pathlib.Path(__file__).parents[2] / "docs/plugins.md").read_text()
PLUGIN, USE, TOO_MUCH, DATABASE, UNFINISHED = re.findall(r"```python tested\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def installed(project, monkeypatch):
    """A distribution on the import path, as pip would leave it."""
    site = project.parent / "outside"
    metadata = {
        "shop-1.dist-info/METADATA": "Name: shop\nVersion: 1\n",
        "shop-1.dist-info/entry_points.txt": "[tacit.plugins]\nshop = shop_plugin\nrefunds = shop_plugin:Refunds\n",
    }
    lay_out(site, {"shop_plugin.py": PLUGIN, **metadata})
    monkeypatch.syspath_prepend(site)
    yield
    sys.modules.pop("shop_plugin", None)


@pytest.mark.parametrize("names", [["refunds.py"], ["shop_plugin"], ["shop"], ["refunds", "shop", "shop"]])
def test_a_plugin_is_served_and_shown(project, installed, harness_with, names):
    lay_out(project, {"refunds.py": "\ufeff" + PLUGIN.replace("\n", "\r\n")})
    harness = harness_with(plugins=names)
    assert harness.execute(USE).output == "Receipt(order='A-17', cents=1500)\n"
    assert "request_refunds" in harness.interface()


def test_an_installed_plugin_is_off_until_it_is_named(installed, harness):
    assert "request_refunds" not in harness.interface() and "request_database" not in harness.interface()


def test_contracts_hold_with_the_checker_and_without(project, harness_with):
    lay_out(project, {"refunds.py": PLUGIN})
    assert [each.code for each in harness_with(plugins=["refunds.py"]).execute(TOO_MUCH).diagnostics] == ["refinement"]
    assert "PermissionError" in harness_with(plugins=["refunds.py"], safeMode=False).execute(TOO_MUCH).error


def test_the_database_examples(harness_with):
    harness = harness_with(plugins=["database"])
    assert harness.execute(DATABASE).output == "[{'name': 'ann', 'cents': 70}, {'name': 'bob', 'cents': 30}]\n"
    assert {each.code for each in harness.execute(UNFINISHED).diagnostics} == {"linear"}
    outside = harness.execute("with request_database('../outside/a.db') as db: pass")
    assert [each.code for each in outside.diagnostics] == ["policy"]


def test_a_plugin_s_file_cannot_be_rewritten(project, harness_with):
    lay_out(project, {"refunds.py": PLUGIN})
    harness = harness_with(plugins=["refunds.py"], safeMode=False)
    assert "protected" in harness.execute("with request_filesystem() as fs: fs.write_text('refunds.py', '')").error


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("absent.py", None, "No such file"),
        ("absent", None, "installed: database"),
        ("bad.py", "def (", "SyntaxError"),
        ("bad.py", "\nimport absent_dependency", "No module named 'absent_dependency' (bad.py, line 2)"),
        ("bad.py", "raise SystemExit('two\\nlines')", "two lines"),
        ("bad.py", "from tacit.plugins.database import Database", "defines no class"),
        ("bad.py", PLUGIN.replace("order: str, cents", "order, cents"), "order needs a type annotation"),
        ("bad.py", PLUGIN.replace("request_refunds", "request_filesystem"), "request_filesystem is taken"),
    ],
    ids=lambda value: (value or "")[:20],
)
def test_a_broken_plugin_stops_start_up_in_one_line(project, harness_with, name, source, reason):
    lay_out(project, {name: source} if source else {})
    with pytest.raises(ConfigError) as error:
        harness_with(plugins=[name])
    assert name in str(error.value) and reason in str(error.value) and "\n" not in str(error.value)

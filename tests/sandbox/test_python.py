"""Agent code behaves as on plain CPython."""

import subprocess
import sys

import pytest

from tacit import Config, Harness

PROGRAMS = [
    "from datetime import datetime\nprint(datetime.strptime('03 Mar 2024 +0100', '%d %b %Y %z').isoformat())",
    "import time\nprint(time.strptime('2024', '%Y')[:3], time.localtime(0)[:4], time.strftime('%Y', time.gmtime(0)))",
    "print([text.encode(name) for text in ['a'] for name in ('utf-8-sig', 'cp1252', 'utf-16', 'shift_jis', 'idna')])",
    "print('\\N{EURO SIGN}'.encode('ascii', 'namereplace'), b'\\\\n'.decode('unicode_escape').isspace())",
    "import datetime, zoneinfo\nprint(datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo('Asia/Tokyo')))",
    "import zoneinfo\nprint('Asia/Tokyo' in zoneinfo.available_timezones())",
    "import os.path\nprint(os.path.relpath('src/a.py', 'src'), os.path.splitext('a.b'))",
    "import xml.etree.ElementTree as ET\nprint(ET.fromstring('<a><b c=\"1\"/></a>').find('b[@c]').attrib)",
    "from __future__ import annotations\nimport dataclasses, typing\n"
    "@dataclasses.dataclass\nclass P:\n    x: int\n    n: typing.ClassVar[int] = 1\nprint(P(1))",
    "import pprint\npprint.pprint({'a': list(range(40))}, compact=True)",
    "import uuid, hashlib\nprint(uuid.uuid4().version, uuid.uuid5(uuid.NAMESPACE_DNS, 'a'), hashlib.sha3_256().name)",
    "import calendar, decimal\nprint(calendar.month(2024, 2), f'{decimal.Decimal(1234):n}')",
    "from collections import *\nfrom urllib import parse\nprint(namedtuple('P', 'x')(1), parse.quote('é'))",
    "import html.parser, collections.abc\nprint(html.escape('<'), isinstance([], collections.abc.Sized))",
    "import time\ntime.sleep(0.001)\nprint(time.monotonic() > 0, time.process_time() > 0, __name__)",
    "def deep(n): return n and deep(n - 1) + 1\nprint(deep(900))",
    "import sys\nsys.setrecursionlimit(9000)\ndef deep(n): return n and deep(n - 1) + 1\nprint(deep(3000))",
    "import contextlib, io, sys\nwith contextlib.redirect_stdout(io.StringIO()) as out: sys.stdout.write('a')\n"
    "sys.stdout.write(out.getvalue() * 2)",
    "import argparse, email.message, logging, os, sys, traceback, types\n"
    "logging.basicConfig(stream=sys.stdout)\nlogging.error(types.SimpleNamespace(a=len(os.urandom(3))))\n"
    "mail = email.message.EmailMessage()\nmail.set_content('é')\nprint(mail)\n"
    "print(argparse.ArgumentParser().parse_args())\n"
    "try: {}[1]\nexcept KeyError: print(traceback.format_exc().splitlines()[-1])",
    "import unittest\nclass T(unittest.TestCase):\n    def test(self): print('tested')\n"
    "import io\nran = unittest.main(exit=False, testRunner=unittest.TextTestRunner(io.StringIO()))",
    "for n in range(3000): print(n, end=' ')",
    "import io\nout = io.StringIO()\nprint(1, 2, sep='-', file=out)\nprint(repr(out.getvalue()), None, sep=None)",
]


@pytest.fixture(scope="module")
def shared():
    with Harness(Config()) as harness:
        yield harness


@pytest.mark.parametrize("program", PROGRAMS)
def test_output_is_cpythons(shared, program):
    expected = subprocess.run([sys.executable, "-X", "utf8", "-c", program], capture_output=True, check=True).stdout
    result = shared.execute(program)
    assert (result.error, result.diagnostics, result.output) == (None, (), expected.decode())


def test_a_module_has_only_its_harmless_names_at_run_time(shared):
    code = "import os, io, random\n[hasattr(os, 'system'), hasattr(io, 'FileIO'), hasattr(random, 'choice')]"
    assert shared.execute(code).value == "[False, False, True]"


def test_the_last_expression_is_the_value_unless_it_is_none(shared):
    assert [shared.execute(code).value for code in ("'a'", "x = 1", "None", "", "print(1)")] == ["'a'", *[None] * 4]


def test_a_traceback_shows_only_the_agents_lines(shared):
    with shared.session() as session:
        session.execute("import json\ndef parse(text):\n    return json.loads(text)")
        assert session.execute("x = 1\nparse('')").error.splitlines() == [
            "Traceback (most recent call last):",
            '  File "<snippet>", line 2, in <module>',
            "    parse('')",
            '  File "<earlier snippet>", line 3, in parse',
            "    return json.loads(text)",
            "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
        ]


def test_a_traceback_shows_causes_and_folds_recursion(shared):
    error = shared.execute(
        "def f(): f()\ntry:\n    f()\nexcept RecursionError as e:\n    raise KeyError(1) from e"
    ).error
    assert error.index("RecursionError") < error.index("direct cause") < error.index("KeyError: 1")
    assert len(error.splitlines()) < 20


def test_running_out_of_stack_inside_a_call_keeps_replies_in_step(shared):
    code = """
def dive(fs):
    try:
        dive(fs)
    except RecursionError:
        fs.access("deep")
with request_filesystem(".") as fs:
    dive(fs)
    print(fs.access("shallow").name)
"""
    assert shared.execute(code).output == "shallow\n"


def test_output_and_value_are_cut_with_a_marker(shared):
    result = shared.execute("print('é' * 6 * 2**20)\nprint('tail'.upper())\n'x' * 11 * 2**20")
    assert result.status == "ok"
    for text in (result.output, result.value):
        assert text.endswith("[cut: the limit is 10 MiB]\n")
        assert 10 * 2**20 - 2 <= len(text.encode()) < 10 * 2**20 + 40
    assert "TAIL" not in result.output


def test_text_that_utf8_cannot_hold_is_escaped(shared):
    result = shared.execute("print(chr(0xD800))\nraise ValueError(chr(0xDFFF))")
    assert (result.output, result.error[-6:]) == ("\\ud800\n", "\\udfff")


def test_a_bom_and_crlf_change_nothing(shared):
    assert shared.execute("\ufeffx = '''a\r\nb'''\r\nx\r\n").value == "'a\\nb'"

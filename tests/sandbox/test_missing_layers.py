"""Systems that lack a layer, played by a server whose own filter refuses the system call."""

import json
import subprocess
import sys

SERVER = """
import errno, json, sys, pyseccomp
from tacit import Config, Harness
refused, runs = json.loads(sys.argv[1])
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
conditions = [pyseccomp.Arg(1, pyseccomp.EQ, each) for each in refused[1:]]
rules.add_rule(pyseccomp.ERRNO(errno.EPERM), refused[0], *conditions)
rules.load()
for config, code in runs:
    with Harness(Config.from_dict(config)) as harness, harness.session() as session:
        result = session.execute(code)
    print(json.dumps(result.value or result.error or str(result.diagnostics)))
"""
NEW_LISTENER = 8


def without(refused, *runs):
    ended = subprocess.run([sys.executable, "-c", SERVER, json.dumps([refused, runs])], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()], ended.stderr


def test_without_seccomp_nothing_runs_unless_the_user_opts_out(project):
    (refusal, value), warnings = without(["seccomp"], ({}, "1 + 1"), ({"unconfinedSnippets": True}, "1 + 1"))
    assert refusal.startswith("Nothing ran: seccomp is not available")
    assert "libseccomp" in refusal and "unconfinedSnippets" in refusal
    assert value == "2"
    assert warnings.count("seccomp is not available") == 2


def test_without_notification_unchecked_code_gets_no_session(project):
    (refusal, value), _ = without(["seccomp", NEW_LISTENER], ({"safeMode": False}, "1"), ({}, "1"))
    assert "seccomp notification is not available" in refusal
    assert value == "1"


def test_without_namespaces_checked_code_still_has_its_modules_and_files(project):
    (project / "a.yaml").write_text("zone: Asia/Tokyo")
    code = """
import email.parser, lzma, numpy, queue, sqlite3, yaml, zipfile, zoneinfo
with request_filesystem("."):
    zone = zoneinfo.ZoneInfo(yaml.safe_load(open("a.yaml"))["zone"])
zone.key, sqlite3.connect(":memory:").execute("select 1").fetchone(), numpy.fft.fft([1, 1])[0].real.item()
"""
    raw = f"import posix\nposix.stat({str(project / 'a.yaml')!r})"
    (value, refusal, opted_out), warnings = without(
        ["unshare"],
        ({"libraryConfig": {"allowedImports": ["numpy"]}}, code),
        ({"safeMode": False}, raw),
        ({"safeMode": False, "unconfinedSnippets": True}, raw),
    )
    assert value == "('Asia/Tokyo', (1,), 2.0)"
    assert "packages cannot read their own data files" in warnings
    assert refusal.startswith("Nothing ran: pid namespaces are not available")
    assert "PermissionError" in opted_out


def test_the_broker_serves_no_source_but_the_standard_library():
    from tacit.sandbox.library import Library

    library = Library()
    assert library.load("module", "json.tool") is None  # until a template says that it cannot see the installation
    library.offer({})
    for kind, name in [("module", "pytest"), ("module", "json./etc/passwd"), ("zone", "../../../etc/passwd")]:
        assert library.load(kind, name) is None
    assert library.load("module", "json.tool")

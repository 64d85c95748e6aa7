"""Which operations taint, and what the checker is told before they run."""

import os

import pytest

from tacit import Config
from tacit.broker.conversation import Approved, Conversation
from tacit.capabilities.filesystem import FileEntry, FileSystem
from tacit.contracts.forecast import UNKNOWN, Grant, Use
from tests.files.helper import lay_out

PRIVATE = ["hr", "data/*.csv"]


@pytest.fixture(autouse=True)
def tree(project):
    files = dict.fromkeys(["hr/pay", "hr/hard", "notes/a", "src/a.py", "data/ann.csv"], "text")
    lay_out(project, files, {"links/alias": "../hr/pay", "hr/way": "../notes"})
    os.link(project / "hr/hard", project / "links/hard")


def test_each_look_at_private_data_taints(agent_with):
    agent = agent_with(privatePaths=PRIVATE)
    flags = agent.harness._conversation.flags
    for look in [
        *("fs.read_text('hr/pay')", "fs.read_text('hr/absent')", "fs.access('HR/absent').exists()"),
        *("fs.access('hr/pay').size()", "fs.access('hr').modified()", "fs.access('hr/absent').unlink()"),
        *("fs.access('hr').iterdir()", "fs.access('data').iterdir()", "fs.access('data/bob.csv').exists()"),
        *("fs.find('.', '*.none')", "fs.root.rglob('*.none')", "fs.grep_recursive('data', 'absent')"),
        *("fs.read_text('links/alias')", "fs.read_text('links/hard')", "fs.grep_recursive('links', 'x', 'alias')"),
        *("fs.read_classified('hr/pay')", "fs.access('hr/new').mkdir()", "fs.access('data').copy('x')"),
        "request_filesystem('hr/way').__enter__()",
    ]:
        flags.clear()
        agent.outcomes(look)
        assert flags, look


def test_passing_by_does_not_taint(project, agent_with):
    lay_out(project, {".gitignore": "hr/\nnotes/\n"})
    agent = agent_with(privatePaths=PRIVATE)
    passing = ["[e.is_dir() for e in fs.root.iterdir()]", "fs.access('hr/pay').name", "fs.root.glob('src/**/*.py')"]
    assert set(agent.outcomes(*passing, "fs.grep_recursive('.', 'text', '*.py')")) == {"done"}
    assert not agent.tainted


def environment(once=(), **library):
    return Approved(Conversation(Config.from_dict({"libraryConfig": library})), once)


def request(root=".", read_only=False):
    return Use("", "request_filesystem", {"root": root, "read_only": read_only})


def call(receiver, operation, **arguments):
    return Use("FileEntry" if receiver.owner else "FileSystem", operation, arguments, receiver)


def test_taint_is_foreseen_from_literals():
    fs = request()
    source = call(fs, "access", path="src")
    sibling = call(call(source, "parent"), "__truediv__", child="hr")
    for use, wanted in [
        (call(fs, "read_text", path="hr/pay"), True),
        (call(fs, "read_text", path="links/alias"), True),
        (call(request("hr"), "read_text", path="pay"), True),
        (call(sibling, "iterdir"), True),
        (call(fs, "grep", path=sibling, pattern="x"), True),
        (call(fs, "read_text", path="src/a.py"), False),
        (call(fs, "access", path=UNKNOWN), False),
        (call(fs, "find", dir="src", glob="*"), False),
        (call(sibling, "exists"), False),
        (call(fs, "find", dir=".", glob="*"), None),
        (call(fs, "read_text", path=UNKNOWN), None),
        (call(source, "copy", target=UNKNOWN), None),
        (Use("FileEntry", "read_text", {}), None),
    ]:
        assert FileEntry.foresee(environment(privatePaths=PRIVATE), use).taints is wanted, use
        assert FileEntry.foresee(environment(), use).taints is False


def test_only_a_root_beyond_policy_is_refused_and_a_grant_lifts_that(project):
    outside = str(project.parent / "outside")
    assert FileSystem.foresee(environment(), request("src", True)).effects == ("files: src (read-only)",)
    for use in (request(UNKNOWN), request("\0"), call(request(), "read_text", path=".env")):
        assert not FileSystem.foresee(environment(), use).refusals
    (refusal,) = FileSystem.foresee(environment(), request("../outside", True)).refusals
    assert (refusal.grant.kind, refusal.grant.target) == ("read-root", outside)
    assert not FileSystem.foresee(environment([refusal.grant]), request(outside, True)).refusals
    assert FileSystem.foresee(environment([refusal.grant]), request(outside)).refusals[0].grant.kind == "root"


def test_a_grant_lifts_no_label(project, agent_with):
    lay_out(project.parent / "outside", dict.fromkeys(["a", ".env", "keys/k", "open/.env"], "text"))
    agent = agent_with(
        'request_filesystem("../outside", read_only=True) as fs', classifiedPaths=["./keys", "!open/.env"]
    )
    agent.harness._conversation.grants.add(Grant("read-root", str(project.parent / "outside"), ""))
    assert agent.value("fs.read_text('a')") == "text"
    agent.denies("fs.read_text('.env')", "fs.read_text('keys/k')", "fs.read_text('open/.env')")
    agent.denies("request_filesystem('../outside').__enter__()", saying="reading only")


def test_what_is_written_under_taint_is_private_for_every_conversation(project, agent_with):
    reader, writer = agent_with(), agent_with(privatePaths=PRIVATE)
    reader.value("fs.write_text('out/early', '')")
    writer.value("""
        fs.write_text("out/a", fs.read_text("hr/pay")), fs.write_text("new/deep/b", ""), fs.write_text("out/c", "")
        fs.access("out/c").rename("out/d"), fs.access("out/a").copy("out/e"), fs.access("src/a.py").append_text("x")
        import os; os.utime("notes/a", (1234, 1234))
        None
    """)
    flags = reader.harness._conversation.flags
    assert reader.value("fs.read_text('out/early'), len(fs.access('src').iterdir())") == ("", 1) and not flags
    reads = [f"fs.read_text({name!r})" for name in ("out/a", "new/deep/b", "out/d", "out/e", "src/a.py", "notes/a")]
    for look in (*reads, "fs.access('out').iterdir()", "fs.grep_recursive('src', 'x')", "fs.access('out').rename('z')"):
        flags.clear()
        assert reader.outcomes(look) == ["done"] and flags, look
    flags.clear()
    assert reader.value("fs.read_text('z/a')") == "text" and flags

"""Codecs that agent code names: they damage no file, and cannot stall or exhaust the broker."""

from tacit.broker.exports import Exporter
from tacit.capabilities.filesystem import encoding


def test_an_edit_keeps_the_byte_order_and_its_mark(project, agent):
    for named, saved, mark in [
        ("utf-16", "utf-16-be", "\ufeff"),
        ("utf-16", "utf-16-le", "\ufeff"),
        ("utf-16", "utf-16-le", ""),
        ("utf-32", "utf-32-be", "\ufeff"),
        ("utf-8-sig", "utf-8", "\ufeff"),
        ("utf-8-sig", "utf-8", ""),
    ]:
        (project / "a").write_bytes(f"{mark}one".encode(saved))
        agent.value(f"a = fs.access('a')\na.append_text(' two', {named!r}), a.replace_text('one', 'é', 1, {named!r})")
        assert (project / "a").read_bytes() == f"{mark}é two".encode(saved), (named, saved)


def test_long_text_with_an_error_handler_is_as_in_python(project, agent):
    text = "aé日本😀\ud800" * 9001
    for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "shift_jis", "iso2022_jp", "cp1252"):
        data = text.encode(name, "backslashreplace")
        (project / "in").write_bytes(data + b"\x81")
        agent.value(f"""
            fs.write_text('out', {text[:6]!r} * 9001, {name!r}, 'backslashreplace')
            fs.write_text('read', fs.read_text('in', {name!r}, 'replace'))
        """)
        assert (project / "out").read_bytes() == data, name
        assert (project / "read").read_bytes().decode() == (data + b"\x81").decode(name, "replace"), name


def test_an_error_handler_cannot_blow_text_up_without_bound(project, agent, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_ENCODED_BYTES", 2**20)
    assert agent.errors("fs.write_text('a', 'é' * 10**5, 'ascii', 'namereplace')") == ["ValueError"]
    assert not (project / "a").exists()


def test_a_huge_name_is_not_looked_up(agent):
    [outcome] = agent.outcomes("fs.write_text('a', '', 'x' * 10**5)")
    assert "at most 64 characters" in outcome


def test_lines_are_split_under_the_snippets_memory_limit(project, agent, monkeypatch):
    kinds, export = [], Exporter.export
    monkeypatch.setattr(Exporter, "export", lambda *given: kinds.append(type(given[1])) or export(*given))
    (project / "a").write_text("x\ny\n")
    assert agent.value("fs.access('a').read_lines()") == ["x", "y"]
    assert list not in kinds

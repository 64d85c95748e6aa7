"""What a tainted conversation leaves on the disk taints the next one that reads it."""

from tests.commands.helper import needs_bubblewrap

SHELL = "with request_filesystem('.') as fs, request_exec(['sh'], fs=fs) as ex:\n    ex.output(['sh', '-c', {!r}])"
READ = "with request_filesystem('.') as fs:\n    fs.read_text({!r})\nis_tainted()"
COPIES = ["src/app.py", "new/report", "target/out", "node_modules/p/index.js"]


@needs_bubblewrap
def test_a_commands_copies_are_private_wherever_they_are_and_wherever_the_reader_starts(
    harness_with, project, monkeypatch
):
    for name in ("hr/pay.txt", "src/app.py", "src/other.py", "node_modules/p/index.js"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(name)
    writer = harness_with(libraryConfig={"privatePaths": ["hr"], "strictMode": False})
    assert writer.execute(SHELL.format(f"mkdir new target; tee {' '.join(COPIES)} < hr/pay.txt")).status == "ok"
    reader = harness_with()
    assert reader.execute(READ.format("src/other.py")).value == "False"
    for name in COPIES:
        reader._conversation.flags.clear()
        assert reader.execute(READ.format(name)).value == "True", name
    monkeypatch.chdir(project / "node_modules/p")
    assert harness_with().execute(READ.format("index.js")).value == "True"

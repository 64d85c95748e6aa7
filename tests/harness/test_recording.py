import json
import stat

import pytest

from tacit import ConfigError


def test_each_snippet_and_result_is_recorded_without_secrets(harness_with, project):
    (project / ".env").write_text("KEY=hidden")
    harness = harness_with(recordPath="log/records", libraryConfig={"github": {"token": "configured-token"}})
    harness.execute("with request_filesystem('.') as fs:\n    print(fs.read_classified('.env'), 'configured-token')")
    with harness.session() as session:
        session.execute("eval('1')")
    (file,) = (project / "log/records").iterdir()
    entries = [json.loads(line) for line in file.read_text().splitlines()]
    assert [(each["version"], each["event"], each["call"]) for each in entries] == [
        (1, "snippet", 1),
        (1, "result", 1),
        (1, "snippet", 2),
        (1, "result", 2),
    ]
    assert entries[1]["result"]["output"] == "Classified(***) ***\n"
    assert (entries[2]["session"], entries[3]["result"]["diagnostics"][0]["code"]) == (1, "unsafe")
    assert "configured-token" not in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("settings", [{"recordPath": "file/x"}, {"libraryConfig": {"secureOutput": "file/x"}}])
def test_a_place_that_cannot_be_written_stops_start_up(harness_with, project, settings):
    (project / "file").touch()
    with pytest.raises(ConfigError, match=r"(recordPath|secureOutput): cannot write"):
        harness_with(**settings)

"""A reply fits the client."""

import re

import pytest

from tacit import Result
from tacit.harness.results import render
from tacit.mcp.calls import Refusal
from tacit.mcp.cutting import Outputs
from tests.mcp.client import PATIENCE_SECONDS, serving, text_of

LONG = "".join(f"é😀{n}\n" for n in range(3000))


@pytest.mark.parametrize("parts", [{"output": LONG}, {"value": LONG}, {"output": LONG, "error": "E" + LONG}])
def test_each_long_part_keeps_its_ends_and_names_where_to_read_on(parts):
    outputs = Outputs(1000)
    result, output_id = outputs.fit(Result("ok", **parts, notes=("a note",)), "")
    assert 900 < len(render(result, "")) <= 1000
    for name, whole in parts.items():
        head, start, tail = re.fullmatch(r"(?s)(.*)\n\[.* start=(\d+)\)\]\n(.*)", getattr(result, name)).groups()
        assert whole.endswith(tail) and len(tail) > 100
        assert whole.startswith(head + outputs.page(output_id, int(start))[0])


def test_a_short_error_stays_whole_beside_a_long_output():
    outputs = Outputs(1000)
    assert outputs.fit(Result("ok", "short"), "") == (Result("ok", "short"), None)
    result, output_id = outputs.fit(Result("error", LONG, error="ValueError: " + "x" * 300), "")
    assert result.error == "ValueError: " + "x" * 300
    for arguments in (("other", 0), (output_id, -1), (output_id, 10**9)):
        with pytest.raises(Refusal):
            outputs.page(*arguments)


def test_over_mcp_a_cut_reply_is_read_whole_and_a_long_call_shows_progress_and_images(project):
    with serving(project, "--reply-limit", "5000") as server:
        result = server.call("execute_python", code="for n in range(3000): print(f'é😀{n}')")
        assert len(text_of(result)) <= 5000
        whole, start, output_id = "", 0, result.structured_content["output_id"]
        while start is not None:
            page = server.call("read_output", output_id=output_id, start=start).structured_content
            whole, start = whole + page["text"], page["next"]
        assert whole == LONG

        beats = []

        async def note(progress, total, message):
            beats.append(progress)

        code = "import time; time.sleep(1.5); show_image(b'\\xff\\xd8\\xff')"
        call = server.start(server.client.call_tool, "execute_python", {"code": code}, progress_callback=note)
        image = call.result(PATIENCE_SECONDS).content[1]
        assert (beats[:1], image.mime_type, image.data) == ([1], "image/jpeg", "/9j/")

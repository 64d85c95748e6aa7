import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tacit.clients.jsonc import Document, SettingsError

LAYOUTS = {
    "two spaces": ('{\n  "a": 1\n}\n', '{\n  "a": 1,\n  "b": {\n    "c": 2\n  }\n}\n'),
    "tabs and CRLF": ('{\r\n\t"a": 1\r\n}', '{\r\n\t"a": 1,\r\n\t"b": {\r\n\t\t"c": 2\r\n\t}\r\n}'),
    "BOM": ('\ufeff{\n    "a": 1\n}', '\ufeff{\n    "a": 1,\n    "b": {\n        "c": 2\n    }\n}'),
    "one line": ('{"a": 1}', '{"a": 1, "b": {"c": 2}}'),
    "trailing comma": ('{\n "a": 1,\n}', '{\n "a": 1,\n "b": {\n  "c": 2\n },\n}'),
    "line comment": ('{\n "a": 1 // why, }\n}', '{\n "a": 1, // why, }\n "b": {\n  "c": 2\n }\n}'),
    "comment on one line": ('{"a": 1 // x\n}', '{"a": 1, // x\n  "b": {\n    "c": 2\n  }\n}'),
    "only a comment inside": ("{\n  /* x */\n}", '{\n  /* x */\n  "b": {\n    "c": 2\n  }\n}'),
    "slashes in a string": ('{"a": "http://x/*"}', '{"a": "http://x/*", "b": {"c": 2}}'),
}


@pytest.mark.parametrize(("before", "after"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_member_is_added_in_the_files_own_style_and_leaves_no_trace(before, after):
    document = Document("f", before)
    document.set(("b", "c"), 2)
    assert document.text == after
    document.delete(("b",))
    assert document.text == before


@pytest.mark.parametrize("text", ["", "\ufeff", "// nothing yet", "\n"])
def test_a_file_with_nothing_in_it_is_an_empty_object(text):
    document = Document("f", text)
    document.set(("a",), 1)
    assert document.text.startswith(text)
    assert Document("f", document.text).get(()) == {"a": 1}


def test_of_two_members_with_one_name_the_last_is_edited():
    document = Document("f", '{"a": [1], "a": [2]}')
    document.append(("a",), 3)
    assert json.loads(document.text) == {"a": [2, 3]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": 1\n"b": 2}', "line 3: expected a comma or }"),
        ('{\r\n"a": "open\r\n}', "line 2: this string is not closed"),
        ("{\n\n'a': 1}", "line 3: expected a name in double quotes"),
        ('{"a" 1}', "line 1: expected a colon"),
        ('{"a": [1,\n,2]}', "line 2: expected a value"),
        ('{"a": 1\n/* open', "line 2: expected a comma or }"),
        ("{}\n{}", "line 2: there is more after the end"),
        ("\n[]", "line 2: the settings must be an object"),
        ('{"a":' + "[" * 5000, "line 1: it is nested more than"),
    ],
)
def test_what_does_not_parse_is_refused_with_its_line(text, message):
    with pytest.raises(SettingsError, match=re.escape(f"f, {message}")):
        Document("f", text)


GAPS = st.sampled_from(["", " ", "\n", "\r\n  ", "\n\t", " /* kept, ] */ ", " // kept, ]\n"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(GAPS, GAPS), max_size=4), GAPS, st.booleans(), st.integers(0, 4))
def test_edits_keep_every_comment_and_mean_what_they_say(gaps, last_gap, trailing_comma, doomed):
    items = ",".join(f"{before}{number}{after}" for number, (before, after) in enumerate(gaps))
    text = '{"list": [' + items + "," * (trailing_comma and bool(gaps)) + last_gap + "]}"
    document, expected = Document("f", text), [*range(len(gaps)), "new"]
    document.append(("list",), "new")
    assert document.get(("list",)) == expected
    document.delete(("list", doomed % len(expected)))
    del expected[doomed % len(expected)]
    assert document.get(("list",)) == expected
    assert document.text.count("kept, ]") == text.count("kept, ]")
    assert document.is_strict() or not Document("f", text).is_strict()

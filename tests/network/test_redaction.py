import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from tacit.redaction import Redactor

TOKEN = 'k9/Zq+7&w="Xy41?>>'
ENCODINGS = {
    "as it is": str,
    "JSON": lambda text: json.dumps(text)[1:-1],
    "JSON in JSON": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "PHP's JSON": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "Go's JSON": lambda text: json.dumps(text)[1:-1].replace("&", "\\u0026").replace(">", "\\u003e"),
    "a path": quote,
    "a form": quote_plus,
    "a URL in a URL": lambda text: quote_plus(quote(text, safe="")),
    "HTML": html.escape,
    "numeric HTML": lambda text: "".join(c if c.isalnum() else f"&#x{ord(c):X};" for c in text),
    "hex": lambda text: text.encode().hex(),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("echoed", [TOKEN, f"Bearer {TOKEN}"])
def test_a_token_is_blanked_with_or_without_its_scheme(encoding, echoed):
    assert Redactor([f"Bearer {TOKEN}"]).text(f"({ENCODINGS[encoding](echoed)})") == "(***)"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", ["a", "ab", "abc"])
def test_base64_of_longer_text(encode, before):
    left = Redactor([TOKEN]).binary(encode(f"{before}{TOKEN}z".encode()))
    assert b"***" in left
    assert len(left) <= 12


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16(encoding):
    assert b"Zq" not in Redactor([TOKEN]).binary(f"({TOKEN})".encode(encoding)).replace(b"\0", b"")


def test_the_pieces_of_a_login_or_a_cookie():
    redactor = Redactor(["Basic " + base64.b64encode(b"ada:correct-horse").decode(), "sid=0a1b2c3d4e; theme=dark"])
    assert redactor.text("ada, correct-horse, 0a1b2c3d4e, dark") == "ada, ***, ***, dark"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_stream_is_blanked_wherever_it_is_cut(encoding):
    redactor, echoed = Redactor([TOKEN]), ENCODINGS[encoding](TOKEN).encode()
    whole = b"-" * 500 + echoed + b"-" * 500 + b"\n" + echoed
    for size in (1, 7, 510):
        chunks = [whole[start : start + size] for start in range(0, len(whole), size)]
        assert b"".join(redactor.stream(chunks)) == b"-" * 500 + b"***" + b"-" * 500 + b"\n***"


def test_a_stream_holds_no_whole_line_back():
    assert next(Redactor([TOKEN]).stream([b"data: 1\n\ndata", b": 2"])) == b"data: 1\n\n"


def test_text_that_is_not_well_formed_stays_as_it_is():
    assert Redactor([TOKEN]).data({"\udcff": [f"é{TOKEN}", 1]}) == {"\udcff": ["é***", 1]}


def test_a_value_too_short_to_be_a_secret_leaves_replies_alone():
    assert Redactor(["2", "Bearer abcdefgh"]).text("Bearer of 200") == "Bearer of 200"

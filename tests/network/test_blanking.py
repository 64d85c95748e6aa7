import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from tacit.capabilities.network.blanking import Blanker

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
    assert Blanker([f"Bearer {TOKEN}"]).blank_text(f"({ENCODINGS[encoding](echoed)})") == "(***)"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", ["a", "ab", "abc"])
def test_base64_of_longer_text(encode, before):
    left = Blanker([TOKEN]).blank(encode(f"{before}{TOKEN}z".encode()))
    assert b"***" in left
    assert len(left) <= 12


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16(encoding):
    assert b"Zq" not in Blanker([TOKEN]).blank(f"({TOKEN})".encode(encoding)).replace(b"\0", b"")


def test_the_pieces_of_a_login_or_a_cookie():
    blanker = Blanker(["Basic " + base64.b64encode(b"ada:correct-horse").decode(), "sid=0a1b2c3d4e; theme=dark"])
    assert blanker.blank_text("ada, correct-horse, 0a1b2c3d4e, dark") == "ada, ***, ***, dark"


def test_a_value_too_short_to_be_a_secret_leaves_replies_alone():
    assert Blanker(["2", "Bearer abcdefgh"]).blank_text("Bearer of 200") == "Bearer of 200"

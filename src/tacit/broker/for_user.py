"""The preloaded functions by which agent code deals with the user: `declassify`, `wait_classified` and `show_image`."""

from __future__ import annotations

import os
import unicodedata
from typing import Any, cast

from tacit.broker.call import Call
from tacit.broker.classified import Cell
from tacit.broker.user import Image
from tacit.contracts.capability import Functions, in_guest
from tacit.contracts.context import Classified
from tacit.contracts.questions import Question
from tacit.guest import data, wire
from tacit.storage import replace_file
from tacit.terminal import one_line
from tacit.workspace.project import Project

MAX_READABLE = 2000  # characters that a person will read before they answer
MAX_IMAGE_BYTES = 3_750_000  # five million as base64, which is all that some models' APIs take
MAX_IMAGES = 10
_DECLASSIFY_SECONDS = 1.0
_KEPT_IMAGES = 100
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}
_NOT_RELEASED = "the value was not released. Go on without seeing it."
_NOBODY = "declassify needs the user's approval, and nobody can be asked. They can run `tacit watch` in the project."
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


class ForUser(Functions):
    @property
    def _call(self) -> Call:
        return cast(Call, self.context)

    @in_guest("tacit.guest.for_user:declassify")
    def declassify(self, value: Classified[Any], reason: str) -> Any:
        """The user reads this short, plain value, and may release it to you. Otherwise PermissionError."""
        call, cell = self._call, cast(Cell, value)
        if not call.can_ask:
            raise PermissionError(_NOBODY if call.config.ask else _NOT_RELEASED)
        items = (f"The agent's reason: {reason[:300]}",)
        computed = call.work.add(tuple, (), [cell])
        call.run_classified_work(call.work.named_wait or _DECLASSIFY_SECONDS)
        call.work.named_wait = None
        if not computed.is_done:
            title = "The agent wants to see a classified value, which is not computed yet."
            self._confirm(title, items, "", "`once` waits for it, and then asks you. The agent can time that wait.")
            call.run_classified_work(call.time_left(), until=lambda: computed.is_done)
        try:
            plain, shown = _readable(cell.content if computed.is_done else wire.Failed("it ran out of time"))
        except _Unreleasable as error:
            cause = _visible(str(error)[:MAX_READABLE])
            title = "The agent wants to see a classified value, but it has failed. Pass this cause on to the model?"
            self._confirm(title, items, cause, "`once` shows the model, and its provider, exactly this text.")
            raise RuntimeError(f"the classified value has failed: {cause}") from None
        if len(shown) > MAX_READABLE:
            title = f"The agent wants to see a classified value of over {MAX_READABLE} characters: too long to read."
            self._confirm(title, items, "", "It cannot be released.", may_agree=False)
        title = "The agent wants to see this classified value. Release it?"
        self._confirm(title, items, shown, "`once` shows the model, and its provider, exactly this value.")
        return plain

    def _confirm(self, title: str, items: tuple[str], detail: str, covers: str, *, may_agree: bool = True) -> None:
        question = Question(title, items, ("once", "no") if may_agree else ("no",), detail, covers, is_classified=True)
        try:
            self._call.confirm(question, "")
        except PermissionError:  # the same whatever was asked, and without the user's words, which may quote it
            raise PermissionError(_NOT_RELEASED) from None

    def wait_classified(self, seconds: float) -> None:
        """The reply, or the next declassify, waits this long for classified work. The rest goes on between calls."""
        limit = self._call.config.execution_timeout_ms / 1000
        if not 0 <= seconds <= limit:
            raise ValueError(f"the wait must be between 0 and {limit:g} seconds")
        self._call.work.named_wait = seconds

    @in_guest("tacit.guest.for_user:show_image")
    def show_image(self, image: bytes | Classified[Any] | Any) -> None:
        """PNG or JPEG bytes, a FileEntry, a matplotlib figure or a PIL image. A classified one goes to the user."""
        call = self._call
        if isinstance(image, Classified):
            call.later(self._save_privately, image, sink=True, places=("images",))
            return
        if len(call.images) >= MAX_IMAGES:
            raise ValueError(f"one snippet can show {MAX_IMAGES} images")
        kind = _kind_of(image)
        if len(cast(bytes, image)) > MAX_IMAGE_BYTES:
            raise ValueError(f"the image is larger than {MAX_IMAGE_BYTES / 1e6:g} MB: scale it down")
        call.images.append(Image(f"image/{kind}", cast(bytes, image)))

    def _save_privately(self, image: Any) -> None:
        folder = self._call.shared(Project).make_state() / "images"
        folder.mkdir(0o700, exist_ok=True)
        path = folder / f"{os.urandom(6).hex()}.{_kind_of(image)}"
        replace_file(path, image, private=True)
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT_IMAGES]:
            old.unlink(missing_ok=True)
        self._call.note(f"a classified image is in {path}")


class _Unreleasable(Exception):
    pass


def _readable(content: object) -> tuple[Any, str]:
    """The value, and a text that says all there is to know about it. A pickle could hold more than its repr shows."""
    if isinstance(content, wire.Failed):
        raise _Unreleasable(content.reason)
    if not isinstance(content, wire.Binary):
        raise _Unreleasable("it is not plain data")
    if len(content.data) > 20 * MAX_READABLE:
        return None, " " * (MAX_READABLE + 1)
    try:
        plain = _as_written(data.decode(content.data))
        return plain, _visible(repr(plain))
    except (ValueError, TypeError, RecursionError) as error:
        raise _Unreleasable(str(error)) from None


def _as_written(value: Any) -> Any:
    """Without the bits that its repr leaves out, as those of a NaN."""
    if isinstance(value, float | complex):
        return type(value)(repr(value))
    if isinstance(value, dict):
        return {_as_written(key): _as_written(item) for key, item in value.items()}
    return type(value)(map(_as_written, value)) if isinstance(value, list | tuple | set | frozenset) else value


def _visible(text: str) -> str:
    """On one line, with an escape for each character that takes no room of its own."""
    return "".join(
        c if c == " " or (unicodedata.category(c)[0] in "LNPS" and c not in _BLANK_LETTERS) else ascii(c)[1:-1]
        for c in one_line(text)
    )


def _kind_of(image: Any) -> str:
    for signature, kind in _SIGNATURES.items():
        if isinstance(image, bytes) and image.startswith(signature):
            return kind
    raise ValueError("that is not a PNG or JPEG image")

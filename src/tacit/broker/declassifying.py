"""`declassify`: the one way from a classified value to the model, which leads through the user's eyes."""

from __future__ import annotations

import time
import unicodedata
from typing import Any, cast

from tacit.broker.call import Call
from tacit.broker.classified import Cell
from tacit.broker.ordering import Task
from tacit.contracts.capability import Functions, in_guest
from tacit.contracts.context import Classified, Environment
from tacit.contracts.questions import Question
from tacit.guest import data, wire
from tacit.terminal import one_line

MAX_READABLE = 2000  # characters that a person will read before they answer
_DECLASSIFY_SECONDS = 1.0
_REFUSAL_STEP = 0.25  # seconds
_NOT_RELEASED = "the value was not released. Go on without seeing it."
_NOBODY = "declassify needs the user's approval, and nobody can be asked. They can run `tacit watch` in the project."
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


class Declassifying(Functions):
    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        return "" if environment.config.ask else None

    @in_guest("tacit.guest.for_user:declassify")
    def declassify(self, value: Classified[Any], reason: str) -> Any:
        """The user reads a short, plain value, and may release it. A no is PermissionError."""
        call, cell = cast(Call, self.context), cast(Cell, value)
        if not call.can_ask:
            raise PermissionError(_NOBODY if call.config.ask else _NOT_RELEASED)
        items = (f"The agent's reason: {reason[:300]}",)
        computed = call.work.add(tuple, (), [cell])
        call.run_classified_work(call.work.named_wait or _DECLASSIFY_SECONDS)
        call.work.named_wait = None
        slot_end = time.monotonic()
        try:
            return self._offer(cell, computed, items)
        except PermissionError:
            # Making and showing the question take a time that depends on the value, and a program can refuse at once.
            time.sleep((slot_end - time.monotonic()) % _REFUSAL_STEP)
            raise

    def _offer(self, cell: Cell, computed: Task, items: tuple[str]) -> Any:
        call = cast(Call, self.context)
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
            self.context.confirm(question, "")
        except PermissionError:  # the same whatever was asked, and without the user's words, which may quote it
            raise PermissionError(_NOT_RELEASED) from None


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
        return plain, _visible(repr(plain)[: MAX_READABLE + 1])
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

"""Puts questions to whoever can answer, and remembers for as long as each answer says."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

from msgspec import structs

from tacit.broker.conversation import EARLIER_TAINT, Approved
from tacit.contracts.forecast import Grant
from tacit.contracts.questions import Answer, Choice, Question
from tacit.workspace.approvals import Approvals
from tacit.workspace.taint import KeptTaint

# None: there is nobody to ask.
Ask = Callable[[Question], Answer | None]

_NOBODY = (
    "It needs the user's approval, and nobody could be asked. They can run `tacit watch` in the project, "
    "in a second terminal, and answer there when you try again."
)
_COVERS: dict[Choice, str] = {
    "once": "`once` allows it until this plan ends.",
    "conversation": "`conversation` allows it until the agent is restarted.",
    "always": "`always` allows it in this project, until `tacit approvals --clear`.",
}
_COVERS_ONE_CALL = "`once` allows this call. The other answers allow it with any arguments:"
_COVERS_TAINT = (
    "Say yes only if this is a new chat, or if what was read may become public. `once` allows it until this plan "
    "ends, and `conversation` until the agent is restarted. `always` clears the taint, as `tacit untaint` does."
)


class Declined(PermissionError):
    """`advice` is for the model, and is empty if asking is turned off."""

    def __init__(self, advice: str) -> None:
        super().__init__(advice)
        self.advice, self.was_asked = advice, advice not in ("", _NOBODY)


class Asker:
    """For one snippet. Its methods raise Declined unless the user agrees."""

    def __init__(self, environment: Approved, ask: Ask) -> None:
        self._environment, self._ask = environment, ask
        self._turn = threading.Lock()  # a command's connections can all want one host at once
        self._declined: dict[Grant, str] = {}

    def obtain(
        self,
        grants: Sequence[Grant],
        title: str = "The agent wants to:",
        detail: str = "",
        *,
        once_is_one_call: bool = False,
    ) -> None:
        environment, conversation = self._environment, self._environment.conversation
        with self._turn:
            if not (grants := [grant for grant in grants if grant.target not in environment.granted(grant.kind)]):
                return
            if advice := next((self._declined[grant] for grant in grants if grant in self._declined), None):
                raise Declined(advice)
            lifts_taint = any(grant.kind == EARLIER_TAINT for grant in grants)
            may_last = all(grant.may_last for grant in grants) and (len(grants) == 1 or not lifts_taint)
            choices = [choice for choice in _COVERS if may_last or choice != "always"]
            covers = _COVERS_TAINT if lifts_taint and may_last else " ".join(map(_COVERS.__getitem__, choices))
            covers = covers.replace(_COVERS["once"], _COVERS_ONE_CALL) if once_is_one_call else covers
            items = tuple(grant.description for grant in grants)
            try:
                choice = self._choice(Question(title, items, (*choices, "no"), detail, covers))
            except Declined as declined:
                self._declined |= {} if once_is_one_call else dict.fromkeys(grants, declined.advice)
                raise
            environment.once += [] if once_is_one_call else grants
            if choice == "conversation":
                conversation.grants.update(grants)
            elif choice == "always" and lifts_taint:
                environment.shared(KeptTaint).clear()
            elif choice == "always":
                environment.shared(Approvals).add(grants)

    def confirm(self, question: Question) -> None:
        choices: tuple[Choice, ...] = ("once", "no") if "once" in question.choices else ("no",)
        covers = question.covers or "`once` allows exactly this, and nothing else."
        with self._turn:
            self._choice(structs.replace(question, choices=choices, covers=covers))

    def _choice(self, question: Question) -> Choice:
        if not self._environment.config.ask:
            raise Declined("")
        answer = self._ask(question)
        if answer is None:
            raise Declined(_NOBODY)
        if answer.choice == "no" or answer.choice not in question.choices:
            said = f"They say: {answer.message}" if answer.message else "Do without it."
            raise Declined(f"The user has not approved this. {said}")
        return answer.choice

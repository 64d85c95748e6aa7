import copy

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tacit.agent.transcript import Function, Message, ToolCall, fit, size
from tests.agent.scripted import invalid

SYSTEM = Message("system", "The manual.")


def conversation(turns):
    """Each turn is a list of steps, and each step a list of the lengths of its outputs."""
    messages = []
    for turn, steps in enumerate(turns):
        messages += [Message("assistant", "Done.")] * bool(turn) + [Message("user", f"Task {turn}.")]
        for lengths in steps:
            calls = [ToolCall(f"{len(messages)}.{n}", Function("execute_python", "{}")) for n in range(len(lengths))]
            messages.append(Message("assistant", "", calls))
            messages += [Message("tool", "é" * n, tool_call_id=c.id) for c, n in zip(calls, lengths, strict=True)]
    return messages


STEPS = st.lists(st.lists(st.integers(0, 20_000), min_size=1, max_size=2), max_size=6)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(STEPS, min_size=1, max_size=6), st.integers(3000, 60_000))
def test_what_is_sent_fits_is_valid_and_holds_the_task(turns, room):
    messages = conversation(turns)
    original = copy.deepcopy(messages)
    sent = fit(SYSTEM, messages, room)
    assert size(sent) <= room
    assert invalid(msgspec.to_builtins(sent)) is None
    assert [message.role for message in sent[:2]] == ["system", "user"]
    assert any(f"Task {len(turns) - 1}." in message.content for message in sent)
    assert sent[-1].tool_call_id == messages[-1].tool_call_id
    assert messages == original
    assert sent[1:] == messages or size([SYSTEM, *messages]) > room


def test_old_outputs_go_before_old_messages():
    sent = fit(SYSTEM, conversation([[[5000]], [[1000], [1000]]]), 6000)
    assert sent[1].content == "Task 0."
    assert ["left out" in message.content for message in sent if message.role == "tool"] == [True, False, False]


def test_the_model_is_told_when_messages_are_left_out():
    system, first, *_ = fit(SYSTEM, conversation([[[10]] * 5] * 10), 3000)
    assert "left out" in system.content
    assert first.content != "Task 0."

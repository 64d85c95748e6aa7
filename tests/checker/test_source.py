import ast
import gc

from tacit.checker.source import parse


def test_another_parse_in_the_middle_of_ours_is_no_rejection():
    # Any collection can hand over to another thread. This callback does what that thread might.
    interruptions = [None] * 2

    def parse_too(*_):
        if interruptions:
            interruptions.pop()
            ast.parse("1")

    gc.collect()
    gc.callbacks.append(parse_too)
    try:
        parsed = parse("x = [1, 2]\n" * 2000)
    finally:
        gc.callbacks.remove(parse_too)
    assert not interruptions
    assert isinstance(parsed, tuple), parsed

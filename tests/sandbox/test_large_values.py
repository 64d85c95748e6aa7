"""A vault reads a large text in place."""

import io

from hypothesis import example, given
from hypothesis import strategies as st

from tacit.guest.large_text import StringIO

TEXT = st.text("a\n\ré", max_size=8)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["read", "readline", "readlines", "seek", "truncate"]), st.integers(-1, 10)),
    st.tuples(st.sampled_from(["read", "readline", "__next__", "tell", "getvalue", "truncate", "close"])),
    st.tuples(st.just("write"), TEXT),
    st.tuples(st.just("seek"), st.just(0), st.sampled_from([1, 2])),
)


@given(TEXT, st.sampled_from(["\n", "", None]), st.lists(STEPS, max_size=6))
@example("a", "\n", [("seek", 1), ("getvalue",)])
def test_it_behaves_as_the_real_stringio(text, newline, steps):
    def outcome(file, name, *arguments):
        try:
            return getattr(file, name)(*arguments)
        except (ValueError, StopIteration) as error:
            return type(error)

    ours, real = StringIO(text, newline), io.StringIO(text, newline)
    assert [outcome(ours, *step) for step in steps] == [outcome(real, *step) for step in steps]


def test_a_text_of_a_third_of_the_memory_limit_can_be_parsed(harness_with, project):
    (project / ".env").write_text(("x" * 1023 + "\n") * 20 * 1024)
    harness_with(memoryLimitMb=64).execute("""
from io import StringIO
with request_filesystem(".") as fs:
    fs.write_classified(".env.out", fs.read_classified(".env").map(lambda text: str(sum(1 for _ in StringIO(text)))))
""")
    assert (project / ".env.out").read_text() == str(20 * 1024)

from benchmarks.git_differential import compare
from tests.commands.helper import needs_bubblewrap


@needs_bubblewrap
def test_generated_commands_do_inside_what_they_do_outside(tmp_path):
    assert compare(1, 12, tmp_path.resolve()) is None

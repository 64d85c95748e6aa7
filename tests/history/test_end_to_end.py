"""Through a real harness, with its checker and its sandboxes."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tacit import Config, Harness
from tests.commands.helper import needs_bubblewrap
from tests.history.parts import entries, sh, tree, undo
from tests.history.sequences import run_sequences

FILES = "with request_filesystem('.') as fs:\n    "
SHELL = (
    "with request_filesystem('.') as fs, request_exec(['sh'], fs=fs) as ex:\n    ex.run(['sh', '-c', {!r}]).returncode"
)


@needs_bubblewrap
def test_any_sequence_is_undone_to_the_start(project):
    run_sequences(examples=3, steps=3, kills=1, is_repeatable=True)


def test_two_conversations_lose_none_of_each_others_edits(harness_with):
    Path("f").write_text("".join(f"<{who}{n}>\n" for who in "ab" for n in range(40)))
    plans = [FILES + f"for n in range(40): fs.access('f').replace_text(f'<{who}{{n}}>', 'done')" for who in "ab"]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(Harness.execute, [harness_with(), harness_with()], plans))
    assert [result.status for result in results] == ["ok", "ok"] and Path("f").read_text() == "done\n" * 80


@needs_bubblewrap
def test_a_change_that_cannot_be_kept_is_a_question_and_no_other_is(project):
    sh("head -c 1100000 /dev/urandom | tee one > two; echo 0 > small")
    questions, answers = [], ["no", "no", "once"]
    config = Config.from_dict({"historyLimitMb": 1, "libraryConfig": {"strictMode": False}})
    with Harness(config, ask=lambda question: questions.append(str(question)) or answers.pop(0)) as harness:
        assert harness.execute(SHELL.format("rm small; cat one > /dev/null")).status == "ok" and not questions
        assert "cannot be kept" in harness.execute(FILES + "fs.access('one').unlink()").error
        assert harness.execute(SHELL.format("rm one")).status == "ok"
        assert sorted(os.listdir()) == ["one", "two"]
        harness.execute(SHELL.format("rm two"))
    assert os.listdir() == ["one"] and "two with no way to undo it" in questions[2]
    undo(entries()[1].id)
    assert Path("small").exists()


def test_a_file_too_large_to_keep_is_renamed_unasked_and_comes_back(harness_with):
    sh("mkdir data; head -c 1100000 /dev/urandom | tee one two > data/large; echo 0 > data/small")
    first, harness = tree("."), harness_with(historyLimitMb=1)
    assert harness.execute(FILES + "fs.access('data').rename('a/b'), fs.access('one').rename('1')").status == "ok"
    assert "cannot be kept" in harness.execute(FILES + "fs.access('1').rename('two')").error
    undo()
    assert tree(".") == first


def test_a_secret_under_a_second_name_is_not_removed_with_its_folder(harness):
    sh("echo KEY=1 > .env; mkdir copies; ln .env copies/twin")
    assert "classified" in harness.execute(FILES + "fs.access('copies').rmtree()").error and not entries()


def test_an_open_file_is_added_to_after_an_edit_has_replaced_it(harness):
    plan = "with open('log', 'a') as f: fs.access('log').replace_text('a', 'b'), f.write('c')"
    assert harness.execute(FILES + "fs.write_text('log', 'a')\n    " + plan).status == "ok"
    assert Path("log").read_text() == "bc"


def test_a_failed_backup_is_still_one_after_an_undo(harness):
    Path(".env").write_text("KEY=old\n")
    copy = FILES + "fs.write_classified({!r}, fs.read_classified({!r}).map({}))"
    for function in ("lambda text: str(int(text))", "str"):
        harness.execute(copy.format(".env.bak", ".env", function))
    undo()
    harness.execute(copy.format(".env", ".env.bak", "str"))
    assert Path(".env").read_text() == "KEY=old\n" and entries()[0].problems[0].startswith(".env:")

"""`declassify`, images and formats: what the user is shown of a classified value, and what they may release."""

import contextlib
import logging
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from tacit import Answer, Config, Harness
from tacit.broker.user import User
from tacit.workspace.history import Log

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels"
READ = "with request_filesystem() as fs:\n    secret = fs.read_classified('.env')\n"


class Person:
    def __init__(self):
        self.answer, self.questions = "once", []

    def __call__(self, question):
        self.questions.append(question)
        return self.answer


@pytest.fixture
def person(project):
    (project / ".env").write_text("amber-7")
    person = Person()
    with contextlib.closing(Harness(Config.from_dict({"safeMode": False}), ask=person)) as person.harness:
        person.sees = lambda f: person.harness.execute(f"{READ}declassify(secret.map({f}), 'why')")
        yield person
        person.harness.close(timeout=0)


def test_the_model_gets_what_the_user_has_read_and_no_more(person):
    result = person.sees("lambda t: {'a': (t + '\\x1b[2J\\ufe0f\\u3164é', 1.5)}")
    assert result.data == {"a": ("amber-7\x1b[2J\ufe0f\u3164é", 1.5)}
    (question,) = person.questions
    assert question.detail == r"{'a': ('amber-7\x1b[2J\ufe0f\u3164é', 1.5)}"
    assert question.choices == ("once", "no")
    nan = "struct.unpack('d', t.encode()[:6] + b'\\xf8\\x7f')[0]"
    result = person.harness.execute(
        f"import struct\n{READ}struct.pack('d', declassify(secret.map(lambda t: {nan}), ''))"
    )
    assert (person.questions[-1].detail, result.data[:6]) == ("nan", bytes(6))


def test_a_dicts_keys_are_released_as_a_list(person):
    assert person.sees("lambda t: {t: 1}.keys()").data == ["amber-7"]
    assert person.questions[0].detail == "['amber-7']"


def test_a_failure_shows_its_cause_to_the_user_who_may_pass_it_on(person):
    assert "RuntimeError" in (error := person.sees("int").error) and "amber-7" in error
    assert "amber-7" in person.questions[0].detail
    assert "not plain data" in person.sees("lambda t: type('Sly', (), {'hidden': t})()").error


def test_every_refusal_looks_the_same(person):
    too_long = person.harness.execute(f"{READ}f = lambda t: t * 999\ndeclassify(secret.map(f), '')")
    assert person.questions[0].choices == ("no",)
    person.answer = Answer("no", "amber-7 is not for you")
    for function in ("str", "int"):
        assert person.harness.execute(f"{READ}f = {function}\ndeclassify(secret.map(f), '')") == too_long
    assert "PermissionError" in too_long.error and "amber" not in str(too_long)


@pytest.mark.parametrize("asking_took", [0.001, 0.02, 0.2])
def test_a_prompt_refusal_comes_at_one_time_whatever_the_question_cost(person, monkeypatch, asking_took):
    readings, naps = iter([100, 100 + asking_took]), []
    clock = SimpleNamespace(monotonic=lambda: next(readings), sleep=naps.append)
    monkeypatch.setattr("tacit.broker.declassifying.time", clock)
    person.answer = "no"
    assert "PermissionError" in person.sees("str").error
    assert [asking_took + nap for nap in naps] == [pytest.approx(0.25)]


@pytest.mark.fixed_slots
def test_unfinished_work_is_a_question_too(person):
    slow = f"import time\n{READ}wait_classified(0.05)\ndeclassify(secret.map(lambda t: time.sleep(0.5) or t), '')"
    assert person.harness.execute(slow).data == "amber-7"
    assert ["not computed yet" in question.title for question in person.questions] == [True, False]


def test_with_nobody_to_ask_no_work_is_done(harness, monkeypatch):
    monkeypatch.setattr("tacit.broker.vaults.compute", lambda *_: started.append(1))
    started = []
    result = harness.execute("declassify(classify('a'), 'why')")
    assert "PermissionError" in result.error and "tacit watch" in result.error
    assert harness.wait_classified() and not started


def test_a_plain_image_goes_to_the_model_and_a_classified_one_to_the_user(harness, project):
    (project / "plot.png").write_bytes(PNG)
    (project / ".env.png").write_bytes(PNG + b"secret")
    shown = []
    result = harness.execute(
        "with request_filesystem() as fs:\n    for name in 'plot.png', '.env.png':\n"
        "        show_image(fs.access(name))",
        user=User(show=lambda text, _: shown.append(text)),
    )
    assert [(image.mime_type, image.data) for image in result.images] == [("image/png", PNG)], result
    private = Path(re.search(r"/\S+png", "".join(shown))[0])
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (PNG + b"secret", 0o600)
    assert "not a PNG or JPEG" in harness.execute("show_image(b'GIF89a')").error


def test_a_format_applies_for_the_user_alone(harness):
    def outputs(code):
        shown = []
        result = harness.execute(f"total = classify(1234567.891)\n{code}", user=User(show=lambda t, _: shown.append(t)))
        return result.output.replace("Classified(***)", "*"), "".join(shown)

    direct = "print(f'{total:>14,.2f}|', '{:.0f}'.format(total), format(total, '.1e'))"
    assert outputs(direct) == ("*| * *\n", "  1,234,567.89| 1234568 1.2e+06\n")
    kept = "line = f'{total:,.0f} EUR'\nprint(line, f'<{line}>', classify(1).map(lambda _: line))"
    assert outputs(kept) == ("* EUR <* EUR> *\n", "1,234,568 EUR <1,234,568 EUR> Classified(***) EUR\n")
    assert outputs("print('sum:')\ntotal") == ("sum:\n", "sum:\n1234567.891\n")
    joined = "print(' '.join(f'{each:.1f}' for each in (classify(2), total)))"
    assert outputs(joined) == ("* *\n", "2.0 1234567.9\n")
    reordered = "print(' '.join(sorted(f'{n}{each}' for n, each in ((2, classify(2)), (1, total)))))"
    assert outputs(reordered) == ("1* 2*\n", "1Classified(***) 2Classified(***)\n")


def test_a_failed_write_reaches_the_history_and_the_log_without_the_secret(person, caplog):
    write = READ + "    fs.write_classified('.env', secret.map({}))"
    with caplog.at_level(logging.WARNING, "tacit"):
        failed, done = (person.harness.execute(write.format(function)) for function in ("int", "str"))
    assert failed == done
    (record,) = caplog.records
    (problem,) = (problem for entry in Log().entries() for problem in entry.problems)
    assert problem == record.getMessage() == ".env: nothing was written, as the classified work failed with ValueError"
    assert "amber-7" in record.classified_cause

from dataclasses import dataclass

import pytest

from tacit.contracts.declare import Catalog, DeclarationError
from tacit.contracts.predicates import Evaluator, PredicateError, validate
from tacit.plugin import Capability, ends, requires, sets


def declare(method, **keywords):
    keywords.setdefault("request", "request_thing")
    return Catalog([type("Thing", (Capability,), {"act": method}, **keywords)])


def annotated(parameter=int, result=None):
    def act(self, amount): ...

    act.__annotations__ = {"amount": parameter, "return": result}
    return act


class Inner(Capability):
    pass


@dataclass
class Smuggler:
    held: Inner


def test_a_signature_becomes_an_operation():
    operation = declare(annotated(list[str] | None, dict[str, int])).api.handles["Thing"].operations["act"]
    assert [str(operation.parameters[0].type), str(operation.returns)] == ["list[str] | None", "dict[str, int]"]


@pytest.mark.parametrize(
    ("method", "keywords", "cause"),
    [
        (lambda self, amount: None, {}, "needs a type annotation"),
        (annotated(complex), {}, "cannot cross into the sandbox"),
        (annotated("Missing"), {}, "does not resolve"),
        (annotated(result=Smuggler), {}, "cannot hold a capability"),
        (requires("amout > 0")(annotated()), {}, "there is no argument 'amout'"),
        (requires("open(amount)")(annotated()), {}, "cannot be used in a contract"),
        (sets(phase="1")(annotated()), {}, "`state` lacks"),
        (ends(annotated()), {}, "needs linear=True"),
        (annotated(), {"request": "print"}, "the name print is taken"),
        (annotated(), {"request": ""}, "needs a name to be requested by"),
    ],
)
def test_a_bad_declaration_names_its_cause(method, keywords, cause):
    with pytest.raises(DeclarationError, match=cause):
        declare(method, **keywords)


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        ("0 < n <= 5 and -n % 2 == 1", True),
        ("name in ['a', 'b'] or name.endswith(('.org', '.net'))", True),
        ("all(len(each) > 1 for each in names)", False),
        ("any(each.startswith('b') for each in names)", True),
        ("nothing is None or nothing > 1", True),
        ("not nothing > 1", None),
        ("not (nan > 1)", None),
        ("not n.unknown", None),
        ("n.unknown or not is_tainted()", True),
        ("n.unknown and is_tainted()", False),
        ("n // 0 == 1", None),
        ("name * n == ''", None),
    ],
)
def test_what_is_not_known_is_neither_true_nor_false(predicate, expected):
    values = {"n": 3, "name": "x.org", "names": ["a", "bc"], "nothing": None, "nan": float("nan")}
    validate(predicate, values)
    assert Evaluator(lambda _: False, lambda *_: None).holds(predicate, values) is expected


@pytest.mark.parametrize("predicate", ["n.__class__", "n ** 2", "n[0]", "lambda: 1", "n >"])
def test_a_predicate_outside_the_fragment_is_refused(predicate):
    with pytest.raises(PredicateError):
        validate(predicate, ["n"])

"""Addresses in the checker's process can depend on a secret, so no diagnostic may depend on them."""

CHOICES = """
log = []
def note(text):
    log.append(text)
def first(text): note(text)
def second(text): note(text)
def third(text): note(text)
for function in [first, second, third]:
    classify("v").map(function)
"""


def test_the_same_code_gets_the_same_diagnostics(harness):
    with harness.session() as session:
        kept, found = [], set()
        for number in range(40):
            kept.append([bytes(size) for size in range(number * 3)])  # moves later objects
            found.add(session.check(CHOICES).diagnostics)
    assert [[each.code for each in diagnostics] for diagnostics in found] == [["impure"]]

"""Addresses in the checker's process can depend on a secret, so no diagnostic may depend on them."""

import pytest

FUNCTIONS = """
log = []
def note(text):
    log.append(text)
def first(text): note(text)
def second(text): note(text)
def third(text): note(text)
for function in [first, second, third]:
    classify("v").map(function)
"""
HANDLES = """
entries = []
with request_filesystem(".") as fs:
    entries.append(fs.root)
with request_filesystem(".") as fs:
    entries.append(fs.root)
with request_filesystem(".") as fs:
    entries.append(fs.root)
entries.pop().exists()
"""


@pytest.mark.parametrize(("code", "error"), [(FUNCTIONS, "impure"), (HANDLES, "escape")], ids=["functions", "handles"])
def test_the_same_code_gets_the_same_diagnostics(harness, code, error):
    with harness.session() as session:
        kept, found = [], set()
        for number in range(40):
            kept.append([bytes(size) for size in range(number * 3)])  # moves later objects
            found.add(session.check(code).diagnostics)
    assert [[each.code for each in diagnostics] for diagnostics in found] == [[error]]

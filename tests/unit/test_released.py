"""A program that was written against a release works with this one."""

import json
from pathlib import Path

import pytest

from tests import released

RECORDS = sorted(Path(__file__).parent.glob("interface-*.jsonl"))


def recorded(part):
    rows = [json.loads(line) for path in RECORDS for line in path.read_text().splitlines()]
    found = [(name, value) for own, name, value in rows if own == part]
    assert found
    return found


def test_python_names_keep_their_arguments():
    now = released.python_names()
    for name, then in recorded("python"):
        positional = [each for each in then if each[1].startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        assert [each for each in then if each not in now[name]] == [], name
        added = [each for each in now[name] if each not in then]
        assert all(default or kind.startswith("VAR") for _, kind, default in added), name


@pytest.mark.parametrize("part", ["flags", "served"])
def test_flags_routes_and_endpoints_are_still_there(part):
    now = getattr(released, part)()
    for name, then in recorded(part):
        assert set(then) <= set(now[name]), name
        if name.startswith("gradio"):  # its clients may pass arguments by position
            assert now[name][: len(then)] == then

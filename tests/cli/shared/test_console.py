import logging
import types
import warnings

import pytest

from cll_jax._base.notices import warn
from cll_jax.cli.shared import console


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(console, "time", clock)
    return clock


def advance(clock, steps):
    with console.progress() as update:
        for clock.now, share, text in steps:
            update(share, text)


def test_a_terminal_gets_a_bar_with_the_time_left(capsys, monkeypatch, clock):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    advance(clock, [(50, 0.25, "epoch 1"), (150, 0.5, "epoch [2]")])
    errors = capsys.readouterr().err
    assert all(part in errors for part in ("epoch [2]", "━", "50%", "0:03:20"))


def test_a_log_file_gets_few_lines_and_each_stage_has_its_own_pace(capsys, clock):
    steps = [(0, 0.5, "a"), (1, 0.625, "a"), (20, 0.75, "a"), (40, 0.25, "b"), (160, 0.5, "b")]
    advance(clock, steps)
    lines = [" 50%  a", " 75%  a, 20 s left", " 25%  b", " 50%  b, 4 min left"]
    assert capsys.readouterr().err.splitlines() == lines


def test_warnings_and_log_records_are_each_shown_once_as_plain_text(capsys):
    with console.showing_notes():
        for attempt in range(2):
            logging.getLogger("cll_jax").info("Downloading.")
            logging.getLogger("cll_jax").warning("Odd \x1b[2J.")
            warn("Odd \x1b[2J.")
            warnings.warn(f"Another library's attempt {attempt}.", stacklevel=1)
    assert capsys.readouterr().err.splitlines() == [
        "Downloading.",
        r"warning: Odd \x1b[2J.",
        "warning: Another library's attempt 0.",
    ]


def test_a_long_file_does_not_flood_the_terminal(capsys):
    with console.showing_notes():
        for row in range(100):
            warn(f"Row {row}.")
    lines = capsys.readouterr().err.splitlines()
    assert lines[29:] == ["warning: Row 29.", "warning: More are not shown."]

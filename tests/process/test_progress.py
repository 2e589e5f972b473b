"""The progress bar, as a terminal gets it."""

import io
import time

import pytest

import credo
from credo import progress
from credo.regression.passes.likelihood import LogLikelihood


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("kind", [Terminal, io.StringIO])
def test_long_work_shows_its_stage_on_a_terminal_alone(monkeypatch, kind):
    expand = LogLikelihood.expand
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream := kind())
    table = {"x": range(8), "y": [0, 0, 1, 0, 1, 0, 1, 1]}
    monkeypatch.setattr(progress, "PATIENCE", 60.0)
    credo.regress("y ~ x", table, method="mle")
    assert not stream.getvalue()

    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    monkeypatch.setattr(LogLikelihood, "expand", lambda *given: time.sleep(0.2) or expand(*given))
    credo.regress("y ~ x", table, method="mle")
    shown = stream.getvalue()
    assert ("Finding the mode" in shown and "%" in shown) == (kind is Terminal)

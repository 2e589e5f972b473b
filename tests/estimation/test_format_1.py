"""Estimates that were saved in the first format open with the answers that they had."""

import json
from pathlib import Path

import numpy as np
import pytest

import credo

FIXTURES = Path(__file__).with_name("fixtures")
ANSWERS = json.loads((FIXTURES / "answers.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_file_opens_and_saves_again(name, tmp_path):
    old = credo.load(FIXTURES / f"{name}.credo")
    old.save(tmp_path / "new.credo")
    for fit in (old, credo.load(tmp_path / "new.credo")):
        assert repr(fit) == ANSWERS[name]["summary"]
        assert repr(fit.predictive) == ANSWERS[name]["predictive"]
        np.testing.assert_allclose(fit.cov, ANSWERS[name]["cov"], rtol=1e-12)

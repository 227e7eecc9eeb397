"""What a release wrote keeps opening, and what its docs showed keeps importing."""

import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import lspi
from tests.released.answers import answers, features_for

HERE = Path(__file__).parent
FORMAT_1 = json.loads((HERE / "format_1" / "answers.json").read_text(encoding="utf-8"))
NAMES = json.loads((HERE / "names.json").read_text(encoding="utf-8"))
"""Each import path in the docs of 0.1.0, with its parameters if it is called."""


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_file_of_format_1_gives_its_answers_also_when_saved_again(name, tmp_path):
    case, features = FORMAT_1[name], features_for(name)
    opened = lspi.load(HERE / "format_1" / f"{name}.lspi", features)
    opened.save(tmp_path / "again")
    for saved in (opened, lspi.load(tmp_path / "again", features)):
        found = answers(saved, np.array(case["seen"]), case["masks"])
        for key, expected in case["answers"].items():
            if np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(found[key], expected, 1e-7, 1e-8, err_msg=key)
            else:
                assert found[key] == expected, key


@pytest.mark.parametrize("path", NAMES)
def test_a_documented_name_imports_and_takes_its_arguments(path):
    found = pkgutil.resolve_name(path)
    if NAMES[path] is None:
        return
    positional, keywords = NAMES[path]
    parameters = inspect.signature(found).parameters
    assert [name for name in parameters if name != "self"][: len(positional)] == positional
    assert set(keywords) <= set(parameters)

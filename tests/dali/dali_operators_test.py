"""Each operator of `headrace.dali`, beside DALI's stored outputs."""

import numpy as np
import pytest
import stored
import table
from cases import CHECKS
from checks import DRAWS, operator_named, outputs_of, quantiles

import headrace as hr
from headrace import dali
from headrace.dali._operators.names import MISSING

CASES = [(name, number) for name, check in CHECKS.items() for number in range(len(check.cases))]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return stored.write_files(tmp_path_factory.mktemp("dali"))


def assert_one_distribution(found, expected):
    """Kolmogorov and Smirnov's test of each trait, which chance fails once in 100,000 times."""
    for trait, (ours, theirs) in enumerate(zip(found.T, expected.T, strict=True)):
        points = np.concatenate([ours, theirs]) + 1e-4 * max(1, np.abs(theirs).max())
        gaps = np.searchsorted(ours, points) - np.searchsorted(theirs, points)
        assert np.abs(gaps).max() / len(ours) < 2.5 * np.sqrt(2 / DRAWS), (
            trait,
            ours[10::20],
            theirs[10::20],
        )


def assert_close(found, expected, check):
    assert found.shape == expected.shape
    errors = np.abs(found.astype(float) - expected)
    allowed = check.within * (np.abs(expected).max(initial=0) if check.is_relative else 1)
    assert np.sum(~(errors <= allowed)) <= check.outliers * errors.size, (
        errors.max(),
        np.mean(errors > allowed),
    )


@pytest.mark.parametrize(("name", "number"), CASES)
def test_an_operator_gives_what_dali_gives(files, name, number):
    check = CHECKS[name]
    found = outputs_of(dali, files, name, check.cases[number])
    pairs = zip(found, stored.outputs(name, number), strict=True)
    for output, ((samples, layout), (their_layout, dtype, expected)) in enumerate(pairs):
        try:
            assert (samples[0].dtype.name, layout) == (dtype, their_layout)
            if check.is_random:
                assert_one_distribution(quantiles(samples), *expected)
            else:
                for pair in zip(samples, expected, strict=True):
                    assert_close(*pair, check)
        except AssertionError as error:
            raise AssertionError(f"output {output}: {error}") from None


@pytest.mark.parametrize("number", [1, 2])
def test_clahe_of_single_channels_is_within_1(files, number, monkeypatch):
    monkeypatch.setattr(CHECKS["clahe"], "within", 1)
    test_an_operator_gives_what_dali_gives(files, "clahe", number)


def test_each_name_is_checked_or_says_what_to_use():
    assert len(stored.NAMES) == 140
    for name in set(stored.NAMES) - CHECKS.keys():
        with pytest.raises(hr.GraphError, match=r"operators_test.py:\d+: .* is missing") as caught:
            operator_named(dali, name)()
        assert MISSING[name] in str(caught.value)


def test_the_table_in_the_docs_is_current():
    assert table.PAGE.read_text() == table.markdown(), "run tests/dali/table.py"

"""A simulation says when it leaves what the equation's record covered."""

import numpy as np
import pytest

from tests.results import tank  # its record covered inputs from 1 to 3, and outputs from 1 to 9


@pytest.mark.parametrize(
    ("level", "seconds", "outside"),
    [(3.1, 99, []), (0.85, 99, []), (3.15, 99, ["output"]), (0.7, 3, ["input"]), (4, 99, ["input", "output"])],
)
def test_a_tenth_beyond_the_ranges_gets_a_notice(level, seconds, outside):
    notices = tank().simulate(np.arange(seconds), np.full(seconds, level)).notices
    for notice, name in zip(notices, outside, strict=True):
        assert notice.code == "outside_range" and f"record's {name}" in notice.message


def test_the_notice_says_how_far_and_from_when_and_only_of_the_equation():
    time = [0, 5, 5.1, 5.2]
    input = [2, 4, 5, 2]
    (notice,) = tank().simulate(time, input).notices
    assert "1 to 3" in notice.message and "reaches 5." in notice.message and "From 5 s" in notice.message
    assert not tank().simulate(time, input, model="linear").notices

import re

import pytest

from undercal._wrapped.adapters import adapter_for
from undercal._wrapped.policy import how_to_regularise

from ..helpers import BOOSTERS, learner


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize(("penalty", "depth"), [(0.5, 8), (10, 4), (100, 2)])
def test_the_advice_is_always_tighter_than_the_present_settings(name, penalty, depth):
    base = learner(name, reg_lambda=penalty, max_depth=depth)
    advice = dict(re.findall(r"(\w+)=([\d.]+)", how_to_regularise(adapter_for(base))))
    assert float(advice.pop("reg_lambda")) > penalty
    assert float(advice.pop("max_depth", 0)) < depth
    assert float(advice.pop("num_leaves", 0)) < 2**depth
    assert not advice

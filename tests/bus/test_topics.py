import json
from pathlib import Path

import pytest

from argos_site.bus.topology import topic_matches

CASES = json.loads((Path(__file__).parents[1] / "data/topic-cases.json").read_text())


@pytest.mark.parametrize("pattern", CASES["matches"], ids=lambda pattern: repr(pattern[:30]))
def test_patterns_match_what_they_match_on_a_real_broker(pattern):
    assert [key for key in CASES["keys"] if topic_matches(pattern, key)] == CASES["matches"][pattern]

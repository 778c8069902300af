from hypothesis import given
from hypothesis import strategies as st

from notify.channels.notifications import build_notification


@given(st.text(), st.lists(st.text(), max_size=5), st.text("/a", max_size=200), st.integers(70, 500))
def test_truncated_notification_respects_limit_and_adds_no_lines(title, lines, path, limit):
    text = build_notification(title, lines, path, 0).truncate_to(limit, include_title=True)
    assert len(text) <= limit
    assert len(text.splitlines()) <= len(lines) + 2

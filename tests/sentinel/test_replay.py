import io
import json
import random
from collections import Counter
from compression import bz2, gzip, lzma, zstd
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from unittest.mock import patch

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.addresses import parse_proxies
from sentinel.models import Ban, RuleSetting
from sentinel.replay import sorting
from sentinel.replay.access_log import MAX_LINE_LENGTH, AccessLog
from sentinel.replay.clients import ClientResolver
from sentinel.replay.standard_formats import parse_standard_line
from sentinel.rules.cache import change_rule, store_defaults

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "data/logs"
SAMPLE_OPTIONS = ["--threshold", "purchase_flood=3/10"]
COMPRESSION_MODULES = [gzip, bz2, lzma, zstd]
NOON = datetime(2026, 3, 5, 12, tzinfo=UTC)


def format_log_line(
    second, address="203.0.113.7", request="POST /orders/products/1/sell?x=1 HTTP/1.1", status=202, tail=' "-" "curl"'
):
    return f'{address} - - [{NOON + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S %z}] "{request}" {status} 0{tail}\n'


FLOOD_LINES = [format_log_line(100 + n // 10) for n in range(60)]
SCRAPER_LINES = [format_log_line(200 + n // 50, "2001:db8::1", "GET / HTTP/1.1", 200, tail="") for n in range(400)]
ASSET_LINES = [format_log_line(n, f"198.51.100.{n % 200}", "GET /a.png HTTP/2.0", 200) for n in range(300)]
EXPECTED_BAN = {
    "target": "203.0.113.7",
    "rule": "purchase_flood",
    "action": "ban",
    "at": "2026-03-05T12:01:45+00:00",
    "times": 1,
}


@pytest.fixture
def replay_logs(tmp_path, event_bus):
    def run(*files, options=()):
        for number, content in enumerate(files):
            (tmp_path / str(number)).write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
        paths = [str(tmp_path / str(number)) for number in range(len(files))]
        call_command("replay_log", *paths, "--json", *options, stdout=(output := io.StringIO()))
        return json.loads(output.getvalue())

    return run


def test_replay_reports_bans_and_throttling_without_writing(replay_logs):
    report = replay_logs([*ASSET_LINES[:100], *FLOOD_LINES, "not a log line\n", "\n", *SCRAPER_LINES])
    assert report["lines"] == 561
    assert report["unreadable"] == 1
    assert report["bans"] == [EXPECTED_BAN]
    assert report["refused"] == 110
    assert [(item["target"], item["times"]) for item in report["limited"]] == [("2001:db8::/64", 100)]
    assert not Ban.objects.exists()


def test_report_is_independent_of_line_order_compression_and_file_split(replay_logs):
    lines = FLOOD_LINES + SCRAPER_LINES + ASSET_LINES
    expected = replay_logs(sorted(lines, key=lambda text: text.partition("[")[2]))
    random.Random(1).shuffle(lines)
    assert replay_logs(lines) == expected
    assert replay_logs(lines[::2], gzip.compress("".join(lines[1::2]).encode())) == expected
    assert replay_logs(b"\xef\xbb\xbf" + "".join(lines).replace("\n", "\r\n").encode()) == expected


def test_threshold_option_overrides_rule(replay_logs):
    assert replay_logs(FLOOD_LINES, options=["--threshold", "purchase_flood=60/10"])["bans"] == []
    with pytest.raises(CommandError, match="request_rate"):
        replay_logs(FLOOD_LINES, options=["--threshold", "speed=1"])


def test_asset_is_refused_only_to_banned_client(replay_logs):
    assets = [format_log_line(second, request="GET /static/a.png HTTP/1.1", status=200) for second in (99, 200)]
    assert replay_logs(FLOOD_LINES + assets)["refused"] == 11


def test_failed_logins_in_log_cause_ban(replay_logs):
    guesses = [format_log_line(n, request="POST /admin/login/ HTTP/1.1", status=200) for n in range(11)]
    assert replay_logs(guesses)["bans"][0]["rule"] == "credential_guessing"


@pytest.mark.parametrize(
    "request_text", ["-", "", "\\x16\\x03\\x01", 'GET /a\\"b HTTP/1.1', 'GET /?q=\\"x\\" HTTP/1.1']
)
def test_malformed_request_line_is_parsed(replay_logs, request_text):
    assert replay_logs([format_log_line(0, request=request_text, status=400)])["unreadable"] == 0


def test_unconfigured_proxy_is_reported_but_not_banned(replay_logs, settings):
    settings.ARGOS_TRUSTED_PROXIES = None
    report = replay_logs([format_log_line(0, "10.0.0.5")] * 60)
    assert report["bans"] == []
    assert report["refused"] == 0
    assert [item["target"] for item in report["alerts"]] == ["10.0.0.5"]


@pytest.mark.parametrize(("days_between_floods", "expected_refused_count"), [(6, 3), (8, 2)])
def test_only_bans_from_last_7_days_lengthen_next_ban(replay_logs, days_between_floods, expected_refused_count):
    start = days_between_floods * 86_400
    after_first_ban_duration = format_log_line(start + 601)
    report = replay_logs([*[format_log_line(0)] * 51, *[format_log_line(start)] * 51, after_first_ban_duration])
    assert report["refused"] == expected_refused_count


@pytest.fixture
def replay_standard_input(replay_logs, monkeypatch):
    def run(content, options=()):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return replay_logs(options=options)

    return run


def read_sample(name):
    return (SAMPLE_DIRECTORY / name).read_bytes()


def summarize_report(report):
    return report["lines"], report["refused"], [ban["target"] for ban in report["bans"]]


@pytest.mark.parametrize(
    "name",
    [
        *("plain.log", "plain.log.xz", "vhost-combined.log", "compose-prefix.log", "xff-first-list.log"),
        *("xff-last-field.log", "nginx-json.log", "caddy-json.log", "aws-alb.log"),
    ],
)
def test_sample_bans_only_the_bot(replay_logs, settings, name):
    settings.ARGOS_TRUSTED_PROXIES = parse_proxies("10.0.0.0/8,192.0.2.0/24")
    report = replay_logs(read_sample(name), options=SAMPLE_OPTIONS)
    assert summarize_report(report) == (10, 2, ["203.0.113.9"])
    assert report["warnings"] == []


def test_concatenated_logs_give_same_report_as_separate_files(replay_logs, replay_standard_input):
    logs = [read_sample("web1.log"), read_sample("web2.log")]
    report = replay_logs(*logs, options=SAMPLE_OPTIONS)
    assert summarize_report(report) == (10, 3, ["203.0.113.9"])
    assert replay_standard_input(b"".join(logs), SAMPLE_OPTIONS) == report


@pytest.mark.parametrize("name", ["xff-first-list.log", "xff-last-field.log"])
def test_unset_proxies_ignore_forwarded_for_with_warning(replay_logs, settings, capsys, name):
    settings.ARGOS_TRUSTED_PROXIES = None
    report = replay_logs(read_sample(name), options=SAMPLE_OPTIONS)
    assert summarize_report(report) == (10, 0, [])
    assert [alert["target"] for alert in report["alerts"]] == ["10.0.0.5"]
    assert "ARGOS_TRUSTED_PROXIES is not set" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("peer", "tail", "expected_warning"),
    [("192.0.2.1", ' "-" "curl" "203.0.113.7"', "is not in ARGOS_TRUSTED_PROXIES"), ("10.0.0.5", "", "--log-format")],
)
def test_ban_of_possible_proxy_has_warning(replay_logs, peer, tail, expected_warning):
    report = replay_logs([format_log_line(0, peer, tail=tail)] * 51)
    assert summarize_report(report) == (51, 1, [peer])
    [warning] = report["warnings"]
    assert expected_warning in warning
    assert f"51, the first from {peer}" in warning


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("proxies", ["10.0.0.0/8", "none", None])
def test_replay_matches_live_guard(make_shop_client, replay_logs, settings, time_machine, proxies, seed):
    settings.ARGOS_TRUSTED_PROXIES = proxies and parse_proxies(proxies)
    store_defaults()
    for name, threshold in {"purchase_flood": 3, "request_rate": 5, "throttled_flood": 3, "cart_errors": 3}.items():
        setting = RuleSetting.objects.get(name=name)
        setting.threshold, setting.ban_seconds = threshold, 20
        change_rule(setting)
    generator, second, lines, statuses = random.Random(seed), 0, [], Counter()
    clients = {peer: make_shop_client(peer) for peer in ["10.0.0.1", "192.168.0.1", "192.0.2.1"]}
    hops = ["203.0.113.9", "203.0.113.9:4711", "2001:db8::1", "[2001:db8::2]:443", "10.0.0.5", "unknown"]
    for index in range(150):
        second += generator.choices([0, 1, 9], [30, 8, 1])[0]
        time_machine.move_to(NOON + timedelta(seconds=second), tick=False)
        [peer] = generator.choices(list(clients), [3, 1, 1])
        forwarded_for = ", ".join(generator.choices(hops, k=generator.randint(1, 3)))
        method, path = generator.choice(
            [
                *[("GET", "/orders/products")] * 3,
                ("POST", "/orders/products/1/sell"),
                ("GET", f"/shopping-carts/{index}"),
                ("POST", f"/shopping-carts/{index}/checkout"),
            ]
        )
        status = clients[peer].send_anonymous(method, path, forwarded_for).status_code
        statuses[status] += 1
        lines.append(format_log_line(second, peer, f"{method} {path} HTTP/1.1", status, f' "-" "-" "{forwarded_for}"'))

    report = replay_logs(lines)
    expected_bans = [(ban.created_at.isoformat(), ban.target, ban.rule) for ban in Ban.objects.all()]
    assert expected_bans
    assert sorted((ban["at"], ban["target"], ban["rule"]) for ban in report["bans"]) == sorted(expected_bans)
    assert report["refused"] == statuses[403] + statuses[429]
    assert replay_logs(lines[::-1])["bans"] == report["bans"]


def test_mixed_time_zones_are_merged(replay_logs):
    offset_time = f"{NOON.astimezone(timezone(timedelta(hours=5, minutes=30))):%d/%b/%Y:%H:%M:%S %z}"
    line = format_log_line(0)
    lines = [line] * 30 + [line.replace("05/Mar/2026:12:00:00 +0000", offset_time)] * 30
    assert summarize_report(replay_logs(lines)) == (60, 10, ["203.0.113.7"])


@given(st.lists(st.integers(0, 20)), st.integers(1, 12))
def test_external_sort_orders_and_keeps_every_request(times, run_length):
    requests = [(at, index) for index, at in enumerate(times)]
    with patch.multiple(sorting, RUN_LENGTH=run_length, BLOCK_LENGTH=2):
        result = list(sorting.sort_by_time(requests))
        assert list(sorting.sort_by_time(sorted(requests))) == sorted(requests), "equal times keep their order"
    assert [at for at, _ in result] == sorted(times)
    assert sorted(result) == sorted(requests)


def test_log_larger_than_one_run_gives_same_report(replay_logs, monkeypatch):
    lines = SCRAPER_LINES + FLOOD_LINES + ASSET_LINES
    expected = replay_logs(lines)
    monkeypatch.setattr(sorting, "RUN_LENGTH", 50)
    assert replay_logs(lines) == expected


@pytest.mark.parametrize("module", COMPRESSION_MODULES)
def test_concatenated_archives_are_read_from_standard_input(replay_standard_input, module):
    archives = [module.compress("".join(lines).encode()) for lines in (FLOOD_LINES[30:], FLOOD_LINES[:30])]
    assert replay_standard_input(b"".join(archives))["bans"] == [EXPECTED_BAN]


@pytest.mark.parametrize("module", COMPRESSION_MODULES)
def test_damaged_archive_is_refused(replay_logs, module):
    content = "".join(FLOOD_LINES).encode()
    archive = module.compress(content)
    with pytest.raises(CommandError, match="truncated"):
        replay_logs(archive[:-20])
    with pytest.raises(CommandError, match="Cannot read"):
        replay_logs(archive[:6] + b"\xff" * 200)
    with pytest.raises(CommandError, match="compressed data at line 61"):
        replay_logs(content + archive)


@pytest.mark.parametrize("module", COMPRESSION_MODULES)
@pytest.mark.parametrize("appended", [FLOOD_LINES[0].encode(), b"x"])
def test_text_after_an_archive_is_refused(replay_logs, module, appended):
    with pytest.raises(CommandError, match="Cannot read"):
        replay_logs(module.compress("".join(FLOOD_LINES).encode()) + appended)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_padding_after_an_archive_is_skipped(replay_logs, module):
    archive = module.compress("".join(FLOOD_LINES * 50).encode()) + bytes(200_000)
    assert replay_logs(archive * 2)["lines"] == len(FLOOD_LINES) * 100


def test_unknown_format_is_refused_with_escaped_first_line(replay_logs):
    with pytest.raises(CommandError, match=r"(?s)line 2:\n  \\x1b\[2Jfirst\n.*--log-format"):
        replay_logs(FLOOD_LINES, ["\n", "\x1b[2Jfirst\n", "second\n"])


def test_unknown_format_is_refused_before_end_of_file(replay_logs):
    with pytest.raises(CommandError, match="among the 10000 that"):
        replay_logs(["text\n"] * 20_000)


def test_mostly_unreadable_file_fails(replay_logs):
    with pytest.raises(CommandError, match="61 unreadable lines among the 121"):
        replay_logs(SCRAPER_LINES, FLOOD_LINES + ["text\n"] * 61)


def test_overlong_line_is_reported_as_one_unreadable_line(replay_logs, capsys):
    report = replay_logs([*FLOOD_LINES, "x" * 2 * MAX_LINE_LENGTH + " " + FLOOD_LINES[0]])
    assert (report["lines"], report["unreadable"]) == (61, 1)
    assert "is line 61: xxx" in capsys.readouterr().err


def test_missing_file_is_named(replay_logs):
    with pytest.raises(CommandError, match=r"missing\.log"):
        replay_logs(options=["missing.log"])


# Without a space, a line cannot match the log format.
UNREADABLE_LINES = st.binary(max_size=40).map(lambda content: b"#" + content.translate(None, b" \r\n") + b"\n")


@given(st.lists(UNREADABLE_LINES | st.sampled_from([FLOOD_LINES[0].encode(), b"\n"])))
def test_every_line_is_read_or_counted_as_unreadable(lines):
    lines = [*lines, FLOOD_LINES[0].encode()]
    log = AccessLog("access.log", parse_standard_line, ClientResolver(None))
    assert len(list(log.read_requests(io.BytesIO(b"".join(lines))))) == lines.count(FLOOD_LINES[0].encode())
    assert log.unreadable_count == sum(line.startswith(b"#") for line in lines)

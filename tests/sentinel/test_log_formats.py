import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.addresses import parse_address, parse_proxies, resolve_client_address
from argos_site.core.errors import InvalidInputError
from sentinel.replay.access_log import MAX_LINE_LENGTH
from sentinel.replay.clients import ClientResolver
from sentinel.replay.fields import extract_path, parse_time
from sentinel.replay.nginx_format import compile_log_format
from sentinel.replay.standard_formats import parse_standard_line

PROXIES = parse_proxies("10.0.0.0/8")
TIME_AND_REQUEST = '[27/Nov/2026:09:00:00 +0000] "POST /buy HTTP/1.1" 202 0'
EXPECTED_REQUEST = (1795770000, "203.0.113.9", "POST", "/buy", "202")
COMMON_FORMAT = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
PROGRAM_PREFIXES = [
    "",
    "nginx-1  | ",
    "[pod/web-5d9c/nginx] ",
    "Nov 27 09:00:01 192.0.2.77 nginx[12]: ",
]
PREFIXES = [
    *PROGRAM_PREFIXES,
    "shop.example.com:443 ",
    "192.0.2.77:443 ",
    "192.0.2.77 ",
    "\x1b[36mnginx-1  | \x1b[0m",
    "2026-11-27T09:00:01.123456789Z stdout F ",
    "<190>1 2026-11-27T09:00:01Z 192.0.2.77 nginx - - - ",
    "access.log.1:",
]


def parse_request(line, parse_line=parse_standard_line):
    if (entry := parse_line(line + "\n")) is None:
        return None
    at, peer, forwarded_for, method, target, status = entry
    address = ClientResolver(PROXIES).resolve_client(peer, forwarded_for)
    return address and (at, address.text, method, extract_path(target), status)


def escape_as_nginx(text):
    return "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02X}" for byte in text.encode())


ADDRESSES = st.ip_addresses().map(str) | st.ip_addresses(network="10.0.0.0/8").map(str)
HEADER_VALUES = st.text() | ADDRESSES | st.just(f'" 192.0.2.1 - - {TIME_AND_REQUEST} "')
TIMESTAMPS = st.builds(
    lambda seconds, offset: datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * offset))),
    st.integers(10**9, 4 * 10**9),
    st.integers(-48, 56),
)


@given(
    prefix=st.sampled_from(PREFIXES),
    peer=ADDRESSES,
    hops=st.lists(ADDRESSES, max_size=3),
    timestamp=TIMESTAMPS,
    path=st.from_regex(r"/[a-z0-9/%.]{0,20}", fullmatch=True),
    agent=HEADER_VALUES,
)
def test_every_standard_format_gives_the_guards_client(prefix, peer, hops, timestamp, path, agent):
    forwarded_for, request = ", ".join(hops), f"POST {path}?a=b HTTP/1.1"
    combined = f'- - [{timestamp:%d/%b/%Y:%H:%M:%S %z}] "{request}" 202 0 "-" "{escape_as_nginx(agent)}"'
    nginx_members = {"time_iso8601": timestamp.isoformat(), "remote_addr": peer, "request": request, "status": "202"}
    headers = {"User-Agent": [agent], "X-Forwarded-For": hops}
    caddy_request = {"remote_ip": peer, "method": "POST", "uri": f"{path}?a=b", "headers": headers}
    lines = [
        f"{', '.join([*hops, peer])} {combined}",
        f'{peer} {combined} "{forwarded_for or "-"}"',
        f'{peer} {combined} 0.004 "10.0.0.7:8080" {forwarded_for or "-"}',
        json.dumps(nginx_members | {"agent": agent, "http_x_forwarded_for": forwarded_for}),
        json.dumps({"ts": timestamp.timestamp(), "request": caddy_request, "status": 202}),
    ]
    client = resolve_client_address(peer, forwarded_for, PROXIES).text
    for line in lines:
        assert parse_request(prefix + line) == (timestamp.timestamp(), client, "POST", path, "202"), line


@given(peer=ADDRESSES, timestamp=TIMESTAMPS, status=st.sampled_from(["202", "-"]))
def test_alb_line_gives_client_without_port_and_path_without_host(peer, timestamp, status):
    line = (
        f"h2 {timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.500000Z app/shop/01 {peer}:4711 - -1 -1 -1 {status} - 1 1 "
        '"POST https://shop.example.com:443/buy?to=http://a/b HTTP/2.0" "curl" - -'
    )
    expected = (timestamp.timestamp() + 0.5, parse_address(peer).text, "POST", "/buy", status.replace("-", "000"))
    assert parse_request(line) == expected


@pytest.mark.parametrize(
    "text",
    [
        "203.0.113.9 - first last",
        "203.0.113.9 ident user",
        '203.0.113.9 - ""',
        "203.0.113.9",
        "unknown,203.0.113.9 - -",
    ],
)
def test_client_is_found_before_any_user_name(text):
    assert parse_request(f"{text} {TIME_AND_REQUEST}") == EXPECTED_REQUEST


@pytest.mark.parametrize(
    "text", ["192.0.2.77 - 203.0.113.9 - -", "192.0.2.77:443 - - -", "192.0.2.77 nginx: host.example.com - -", "- - -"]
)
def test_line_with_ambiguous_or_missing_client_is_unreadable(text):
    assert parse_request(f"{text} {TIME_AND_REQUEST}") is None


@pytest.mark.parametrize("agent", [r"a\\", r"a\" \"192.0.2.1", r"\\\""])
def test_apache_escapes_in_user_agent_do_not_hide_forwarded_for(agent):
    assert parse_request(f'10.0.0.5 - - {TIME_AND_REQUEST} "-" "{agent}" "203.0.113.9"') == EXPECTED_REQUEST


@pytest.mark.parametrize(
    ("logger", "expected"), [("http.log.access.log0", EXPECTED_REQUEST), ("http.log.error.log0", None)]
)
def test_only_caddys_access_logger_is_read(logger, expected):
    request = {"remote_ip": "10.0.0.5", "client_ip": "203.0.113.9", "method": "POST", "uri": "/buy"}
    line = json.dumps({"logger": logger, "ts": "2026-11-27T09:00:00Z", "request": request, "status": 202})
    assert parse_request(line) == expected


@pytest.mark.parametrize(
    "text", ["2026-11-27T09:00:00", "1795770000000", "0.004", "nan", "31/Nov/2026:09:00:00 +0000", "0001-01-01T00:00Z"]
)
def test_ambiguous_or_invalid_time_is_rejected(text):
    assert parse_time(text) is None


JSON_VALUES = st.recursive(st.none() | st.integers() | st.text() | ADDRESSES, st.lists, max_leaves=3)
JSON_NAMES = st.sampled_from(["ts", "time", "remote_addr", "request", "method", "uri", "status", "headers"])


@given(st.dictionaries(JSON_NAMES, JSON_VALUES | st.dictionaries(JSON_NAMES, JSON_VALUES)))
def test_json_with_unexpected_types_is_unreadable(members):
    assert parse_request(json.dumps(members | {"status": [202]})) is None


@pytest.mark.parametrize("prefix", PROGRAM_PREFIXES)
@pytest.mark.parametrize(
    "text",
    [
        COMMON_FORMAT,
        f"'{COMMON_FORMAT}'",
        f"main '{COMMON_FORMAT}';",
        f"  log_format main escape=none '{COMMON_FORMAT[:15]}'  # it's a comment\n  '{COMMON_FORMAT[15:]}';\n",
        json.dumps(COMMON_FORMAT),
        COMMON_FORMAT.replace("$status", "${status}"),
    ],
)
def test_log_format_is_accepted_as_written_in_nginx_conf(text, prefix):
    line = f"{prefix}203.0.113.9 - a [b {TIME_AND_REQUEST} "
    assert parse_request(line, compile_log_format(text)) == EXPECTED_REQUEST


VALUES_BY_VARIABLE = {
    "$remote_addr": "10.0.0.5",
    "$http_x_forwarded_for": "192.0.2.1, 203.0.113.9, 10.0.0.6",
    "$time_local": "27/Nov/2026:09:00:00 +0000",
    "$request": "POST /buy HTTP/1.1",
    "$status": "202",
    "$upstream_addr": "10.0.0.7:80, 10.0.0.8:80 : 10.0.0.9:80",
    "$request_time": "0.004",
}


@given(
    variables=st.permutations([*VALUES_BY_VARIABLE, '"$http_user_agent"']),
    delimiter=st.sampled_from([" ", "\t", "|", " - ", ";", ","]),
    agent=HEADER_VALUES,
)
def test_log_format_reads_variables_in_any_order(variables, delimiter, agent):
    values = VALUES_BY_VARIABLE | {'"$http_user_agent"': f'"{escape_as_nginx(agent)}"'}
    line = delimiter.join(values[variable] for variable in variables)
    assert parse_request(line, compile_log_format(delimiter.join(variables))) == EXPECTED_REQUEST


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (COMMON_FORMAT.replace("$remote_addr", "$host"), r"variable: \$remote_addr or \$http_x_forwarded_for\.$"),
        (COMMON_FORMAT.replace("$time_local", ""), r"variable: \$time_local"),
        (COMMON_FORMAT.replace("$request", "$uri"), r"variable: \$request, or \$request_method"),
        (COMMON_FORMAT.replace("$status", ""), r"variable: \$status"),
        (" -  [] ", "single quotes"),
        (f"'{COMMON_FORMAT}", "closing quote"),
        (f"escape=xml '{COMMON_FORMAT}'", "escape=xml"),
    ],
)
def test_invalid_log_format_error_names_the_cause(text, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        compile_log_format(text)


@pytest.mark.timeout(20)
@pytest.mark.parametrize("unit", [" ", "a", "1 ", "1:", "[", '"', "\\", ", ", '{"a":', "h2 1 app/ ", TIME_AND_REQUEST])
def test_longest_line_causes_no_catastrophic_backtracking(unit):
    text = unit * (MAX_LINE_LENGTH // len(unit))
    parse_custom_line = compile_log_format("$a $b $c$d $request $e:$remote_addr $http_x_forwarded_for $msec $status")
    assert parse_custom_line(text) is None
    assert parse_standard_line(text) is None
    assert parse_standard_line(f"{text} {TIME_AND_REQUEST}") is None
    assert parse_request(f"203.0.113.9 - - {TIME_AND_REQUEST} {text}") == EXPECTED_REQUEST


FORMAT_FRAGMENTS = [*VALUES_BY_VARIABLE, "$uri", "${args}", "log_format main ", "escape=json ", *"$'\"\\;#([* \n"]


@given(st.lists(st.sampled_from(FORMAT_FRAGMENTS), max_size=4), st.lists(st.sampled_from(FORMAT_FRAGMENTS), max_size=4))
def test_malformed_log_format_is_named_in_the_error_or_rejects_other_lines(prefix, suffix):
    try:
        parse_line = compile_log_format("".join([*prefix, COMMON_FORMAT, *suffix]))
    except InvalidInputError as error:
        message = str(error)
    else:
        assert parse_line("not a request\n") is None
        return
    assert message.startswith("--log-format ")


CADDY_REQUEST = {"remote_ip": "203.0.113.9", "method": "POST", "uri": "/buy"}
NGINX_MEMBERS = {"remote_addr": "203.0.113.9", "request": "POST /buy HTTP/1.1", "status": 202}
LINES_BY_FORMAT = {
    "common": f"203.0.113.9 - - {TIME_AND_REQUEST}",
    "nginx JSON": json.dumps({"time_iso8601": "2026-11-27T09:00:00+00:00"} | NGINX_MEMBERS),
    "Caddy": json.dumps({"ts": 1795770000, "request": CADDY_REQUEST, "status": 202}),
    "ALB": 'h2 2026-11-27T09:00:00Z app/a 203.0.113.9:1 - 0 0 0 202 - 1 1 "POST https://a:443/buy HTTP/2.0"',
}


@pytest.mark.parametrize("line", LINES_BY_FORMAT.values(), ids=LINES_BY_FORMAT)
@given(
    index=st.integers(0, 110),
    removed_length=st.integers(0, 3),
    text=st.text('09-+e.:"\\ \0²', max_size=3) | st.sampled_from(["9" * 5000, "e999", "\\ud800"]),
)
def test_corrupted_line_is_unreadable_or_has_valid_fields(line, index, removed_length, text):
    assert parse_request(line) == EXPECTED_REQUEST
    if request := parse_request(line[:index] + text + line[index + removed_length :]):
        at, address, _, path, status = request
        assert 1973 <= datetime.fromtimestamp(at, UTC).year <= 2286
        assert parse_address(address).text == address
        assert path.startswith("/")
        assert 0 <= int(status) <= 999

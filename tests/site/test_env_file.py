"""The .env file, and the names of variables."""

import os
import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from joserfc.jwk import ECKey

from argos_site.bus.signed.config import get_signing_key
from argos_site.core.environment.env_file import load_env_file
from argos_site.core.environment.variables import read_event_api_variables, reject_unknown_variables
from argos_site.server.subprocess_runner import get_sanitized_environment

SECRET = "hunter2"


@pytest.fixture
def load_content(tmp_path, monkeypatch):
    """Return a function that loads a .env file into an isolated environment, and returns the file's values."""
    monkeypatch.chdir(tmp_path)

    def load_content(content, *, extra_apps=(), **environment):
        (tmp_path / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        monkeypatch.setattr(os, "environ", environment)
        locations = load_env_file()
        reject_unknown_variables(file_locations=locations, extra_apps=extra_apps)
        return {name: environment[name] for name in locations}

    return load_content


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("KEY = value", "value"),
        ("  export\tKEY=value  ", "value"),
        ("\ufeffKEY=value\r\n\r\n  # comment\r\n", "value"),
        (b"# caf\xe9\nKEY=value", "value"),
        ("KEY=value # it's a comment", "value"),
        ("KEY= # comment", ""),
        ("KEY=a#b", "a#b"),
        ("KEY=#a", "#a"),
        ("KEY='a #b' # comment", "a #b"),
        ('KEY="${HOME}$HOME"', "${HOME}$HOME"),
        ('KEY="first\r\n# second\r\nQQ==\r\n"', "first\n# second\nQQ==\n"),
        ("KEY=value\nKEY='value'", "value"),
        ("KEY=\nKEY=value", "value"),
        # An upgrade must not alter a secret that has a backslash.
        (r"KEY=a\\b\n", r"a\\b\n"),
        (r"KEY='a\\b\n\'", "a\\\\b\\n\\"),
        (r'KEY="a\\b\"\$\a\n\t"', r'a\b"$a\n\t'),
    ],
)
def test_value_is_read_as_written(load_content, content, expected):
    assert load_content(content) == {"KEY": expected}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=st.text("ab #$={}'\"\\né\n"), space=st.sampled_from(["", " ", "\t"]), comment=st.sampled_from(["", " #'"]))
def test_double_quoted_value_round_trips(load_content, value, space, comment):
    escaped = value.replace("\\", r"\\").replace('"', r"\"")
    assert load_content(f'KEY{space}={space}"{escaped}"{comment}\nNEXT=1') == {"KEY": value, "NEXT": "1"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=st.text('ab #$={}"\\né\n'))
def test_single_quoted_value_is_literal(load_content, value):
    assert load_content(f"KEY='{value}'\nNEXT=1") == {"KEY": value, "NEXT": "1"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(parts=st.lists(st.sampled_from([SECRET, "export ", *"'\"\\#$ \t\r\n\0\f\x85"]), max_size=8))
def test_malformed_value_never_hides_the_next_setting_or_appears_in_the_error(load_content, parts):
    try:
        values = load_content(f"KEY={''.join(parts)}\nNEXT_KEY='1'")
    except ImproperlyConfigured as error:
        message = str(error)
    else:
        assert values["NEXT_KEY"] == "1"
        return
    assert message.startswith(".env, line ")
    assert SECRET not in message


def test_environment_takes_precedence(load_content):
    assert load_content("KEY=file", KEY="environment") == {"KEY": "environment"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"A=1\n\n{SECRET}", "line 3: expected NAME=value"),
        (f"DATABASE_URL: postgres://shop:{SECRET}@host/shop?sslmode=require", "line 1: expected NAME=value"),
        (f'A="x\ny"\nKEY="{SECRET}', "line 3: the closing quote is missing"),
        (f"KEY='{SECRET}'s'", "line 1: the closing quote is missing, or text follows it"),
        (f'ARGOS_CURRENCY="EUR\nARGOS_SECRET_KEY={SECRET}"', "line 1: the closing quote is missing"),
        (f"KEY={SECRET}\n\nKEY=other", r"line 3: KEY already has a different value \(.env, line 1\)"),
        (f"KEY={SECRET}".encode("utf-16"), "line 1: the text is not UTF-8"),
    ],
)
def test_error_gives_the_line_number_and_no_text(load_content, caplog, content, expected):
    with pytest.raises(ImproperlyConfigured, match=f"^.env, {expected}") as error:
        load_content(content)
    assert SECRET not in str(error.value)
    assert caplog.text == ""


@pytest.mark.parametrize("line_break", ["\n", r"\n"])
def test_quoted_pem_is_a_signing_key(load_content, settings, line_break):
    key = ECKey.generate_key("P-256")
    pem = key.as_pem(private=True).decode().replace("\n", line_break)
    load_content(f'EVENT_API_JWT_PRIVATE_KEY="{pem}"\nEVENT_API_JWT_ALGORITHM=ES256')
    settings.EVENT_API = read_event_api_variables()
    assert get_signing_key()[0].thumbprint() == key.thumbprint()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ARGOS_TRUSTED_PROXY", "ARGOS_TRUSTED_PROXIES"),
        ("TRUSTED_PROXIES", "ARGOS_TRUSTED_PROXIES"),
        ("AGROS_TRUSTED_PROXIES", "ARGOS_TRUSTED_PROXIES"),
        ("ARGOS_DATABASE_URL", "DATABASE_URL"),
        ("DATABSE_URL", "DATABASE_URL"),
        ("database_url", "DATABASE_URL"),
        ("STRIPE_SECRET", "STRIPE_SECRET_KEY"),
        ("BARONG_EVENT_API_JWT_AUDIENSE", "BARONG_EVENT_API_JWT_AUDIENCE"),
    ],
)
def test_misspelt_name_in_the_file_is_rejected(load_content, name, expected):
    with pytest.raises(ImproperlyConfigured) as error:
        load_content(f"\n{name}={SECRET}")
    assert str(error.value) == f".env, line 2: {name} is not a setting; the nearest known name is {expected}"


@pytest.mark.parametrize("name", ["ARGOS_TRUSTED_PROXY", "ARGOS_PORT", "ARGOS_ENV_FIEL", "ARGOS_LOYALTY_RATE"])
def test_unknown_name_in_the_environment_is_rejected(load_content, name):
    with pytest.raises(ImproperlyConfigured, match=f"^{name} is not a setting"):
        load_content("", **{name: "8080"})


def test_names_of_other_programs_are_accepted(load_content):
    service_links = {
        "ARGOS_PORT": "tcp://10.0.0.1:8080",
        "ARGOS_SERVICE_HOST": "10.0.0.1",
        "ARGOS_SERVICE_PORT_HTTP": "8080",
        "ARGOS_PORT_8080_TCP": "tcp://10.0.0.1:8080",
        "ARGOS_REDIS_PORT_6379_TCP_ADDR": "10.0.0.2",
        "ARGOS_NAME": "/web/argos",
        "ARGOS_ENV_LANG": "C",
    }
    names = [
        *("POSTGRES_PASSWORD", "RABBITMQ_PASSWORD", "REDIS_PASSWORD", "TLS_DIR", "STRIPE_PUBLISHABLE_KEY"),
        *("TEST_DATABASE_URL", "ARGOS_LOYALTY_RATE", "ARGOS_EVENT_API_JWT_PUBLIC_KEY", "ARGOS_DATABASE_CONNECTIONS"),
        *("SECRET_KEY", "ARGOS_SECRET_KEY"),
    ]
    content = "\n".join(f"{name}=1" for name in names)
    assert list(load_content(content, extra_apps=["shop.loyalty"], DATABSE_URL="1", **service_links)) == names


def run_argos(directory, *arguments):
    environment = get_sanitized_environment() | {"ARGOS_ENV_FILE": str(directory / ".env")}
    command = [sys.executable, "-m", "argos_site", *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.system
@pytest.mark.parametrize(
    ("line", "arguments", "expected"),
    [
        (f"DATABASE_URL = postgres://shop:{SECRET}/x@127.0.0.1:1/shop", ["doctor"], "percent-encode"),
        ("ARGOS_TRUSTED_PROXY=none", ["serve", "--help"], "ARGOS_TRUSTED_PROXIES"),
        ("ARGOS_EXTRA_APPS=absent_app", ["serve"], "ARGOS_EXTRA_APPS"),
    ],
)
def test_invalid_setting_prints_one_line(tmp_path, line, arguments, expected):
    (tmp_path / ".env").write_text(line)
    result = run_argos(tmp_path, *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected in result.stderr
    assert SECRET not in result.stderr

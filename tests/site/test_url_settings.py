"""URL settings. Only loopback URLs are connected to."""

import subprocess
import sys
import traceback
from functools import partial
from urllib.parse import quote, unquote, urlsplit

import pytest
from apprise import Apprise
from django.core.exceptions import ImproperlyConfigured
from hypothesis import example, given
from hypothesis import strategies as st

from argos_site.bus.backends.rabbitmq.urls import validate_broker_url
from argos_site.core.environment import urls
from argos_site.core.environment.database_url import parse_database_url
from argos_site.core.environment.encryption import find_unencrypted_passwords
from argos_site.core.environment.mail import parse_mailer
from argos_site.doctor import check_settings
from argos_site.server.subprocess_runner import ArgosRunner, find_free_port
from notify.channels.transports import find_unencrypted_urls
from notify.checks import check_channels
from tests.support.servers import connect_postgres_admin, create_temporary_database

HOST = "server.example"
# No error message contains one of these letters or digits, so finding one is a leak.
SECRET_CHARACTERS = "JWZ97ß"
passwords = st.text(SECRET_CHARACTERS + "/#?@:[]%&=,; \\\N{ACCOUNT OF}", min_size=1, max_size=8)


def read_database_url(url):
    config = parse_database_url(url)
    return config["HOST"], config["PASSWORD"]


def read_mail_url(url):
    options = parse_mailer(url)["OPTIONS"]
    return options["host"], options["password"]


def read_client_url(validate_url, url):
    validate_url(url)
    return urlsplit(url).hostname, unquote(urlsplit(url).password)


def read_apprise_url(url):
    if (service := Apprise.instantiate(*urls.parse_apprise_urls(url))) is None:
        raise ValueError(urls.ENCODING_ADVICE)  # as the system check reports it
    return service.host, service.password


READERS = {
    f"postgres://shop:{{}}@{HOST}/shop": read_database_url,
    f"smtp://shop:{{}}@{HOST}": read_mail_url,
    f"amqp://shop:{{}}@{HOST}/%2F": partial(read_client_url, partial(validate_broker_url, "ARGOS_BROKER_URL")),
    f"redis://:{{}}@{HOST}/0": partial(read_client_url, urls.parse_redis_url),
    f"http://shop:{{}}@{HOST}": partial(read_client_url, urls.parse_base_url),
    f"https://shop:{{}}@{HOST}/hook?shop=1": partial(read_client_url, urls.parse_webhook_urls),
    f"json://shop:{{}}@{HOST}/hook": read_apprise_url,
}


@pytest.mark.parametrize("template", READERS)
@given(password=passwords)
@example(password="97#JW")
@example(password="97/JW")
@example(password="97?J=W")
@example(password="J@W")
@example(password="J@W/Z")
def test_unencoded_password_never_changes_the_host_or_appears_in_an_error(template, password):
    try:
        host, _ = READERS[template](template.format(password))
    except (ValueError, ImproperlyConfigured) as error:
        report = "".join(traceback.format_exception(type(error), error, None))
    else:
        assert host == HOST
        return
    assert "percent-encode" in report
    assert not set(report) & set(SECRET_CHARACTERS)


@pytest.mark.parametrize("template", list(READERS)[:-1])
@given(password=passwords)
def test_encoded_password_round_trips(template, password):
    assert READERS[template](template.format(quote(password, safe=""))) == (HOST, password)


@pytest.mark.parametrize(
    ("parse", "url", "expected"),
    [
        (parse_database_url, "postgres://host/shop?sslmod=require", "'sslmod' is unknown"),
        (parse_database_url, "postgres://host/shop?password=a&hunter2", "percent-encode &"),
        (parse_database_url, "postgres://host/shop?sslmode=require&sslmode=disable", "repeated"),
        (parse_database_url, "postgres://shop:hunter2/shop", "port is malformed"),
        (parse_database_url, "postgres://host", "database name"),
        (parse_database_url, "sqlite://shop.sqlite3", "sqlite:///relative/path"),
        (parse_database_url, "sqlite:///shop.sqlite3?mode=ro", "'mode' is unknown"),
        (urls.parse_redis_url, "redis://host/0?ssl=true", "'ssl' is unknown"),
        (urls.parse_redis_url, "redis://host/0?ssl_cert_reqs=required", "'ssl_cert_reqs' is unknown"),
        (urls.parse_redis_url, "redis://host/0?socket_timeout=hunter2", "socket_timeout"),
        (urls.parse_redis_url, "redis://host/cache", "database number"),
        (urls.parse_base_url, "https://host?key=hunter2", "without query parameters"),
        (urls.parse_base_url, "https://host # live", "comment"),
        (urls.parse_base_url, "https://", "no host"),
        (urls.parse_webhook_urls, "example.com/hunter2", "in URL 1, expected a URL that starts with https://"),
        (urls.parse_webhook_urls, "https://a.example, http://shop:hunter2@b.example", "in URL 2, .* unencrypted"),
    ],
)
def test_invalid_url_is_rejected_with_the_cause(parse, url, expected):
    with pytest.raises(ValueError, match=expected) as error:
        parse(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://a:5433,b,[::1]:5434/shop", {"HOST": "a,b,::1", "PORT": "5433,,5434"}),
        ("postgres://a,b/shop", {"OPTIONS": {"target_session_attrs": "read-write"}}),
        ("postgres://me@server:p@ss@host/shop", {"USER": "me@server", "PASSWORD": "p@ss", "HOST": "host"}),
        ("postgres://%2Frun%2Fpostgresql/shop", {"HOST": "/run/postgresql", "NAME": "shop"}),
        ("postgres://me@//cloudsql/a:b:c/shop", {"HOST": "/cloudsql/a:b:c", "NAME": "shop"}),
        ("postgres:///shop?host=/run/postgresql&password=007", {"HOST": "/run/postgresql", "PASSWORD": "007"}),
        ("postgresql://host/shop?sslmode=require", {"OPTIONS": {"sslmode": "require"}}),
        ("sqlite:////data/shop@1.sqlite3", {"NAME": "/data/shop@1.sqlite3"}),
    ],
)
def test_database_url_is_parsed(url, expected):
    config = parse_database_url(url)
    assert {key: config[key] for key in expected} == expected


@pytest.mark.system
def test_multi_host_url_connects_to_the_host_that_answers(tmp_path):
    with connect_postgres_admin() as admin:
        addresses = f"127.0.0.1:{find_free_port()},{quote(admin.info.host, safe='')}:{admin.info.port}"
    code = "from django.db import connection; connection.ensure_connection(); print(connection.connection.info.dbname)"
    with create_temporary_database() as url:
        name = url.rpartition("/")[2]
        source = f"import django; django.setup(); {code}"
        environment = ArgosRunner(tmp_path, DATABASE_URL=f"postgres://{addresses}/{name}").environment
        environment["DJANGO_SETTINGS_MODULE"] = "argos_site.settings"
        assert subprocess.check_output([sys.executable, "-c", source], env=environment, text=True).strip() == name


@pytest.mark.parametrize(
    "url",
    [
        "slack://TokenA/TokenB/TokenC/#alerts/@oncall",
        "pagerduty://IntegrationKey@ApiKey",
        "tgram://123456789:abcdefg_hijklmnop/@channel",
        "matrixs://shop:secret@synapse/@oncall",
        "mailtos://shop:secret@example.com/ops@example.com",
        "mailto://postfix:25?from=shop@example.com&to=ops@example.com,boss@example.com",
    ],
)
def test_apprise_url_with_a_target_is_accepted(url):
    assert urls.parse_apprise_urls(url) == [url]


@pytest.mark.parametrize(
    ("name", "url", "is_reported"),
    [
        ("ARGOS_BROKER_URL", "amqps://shop:hunter2@a,amqp://shop:hunter2@b", True),
        ("ARGOS_BROKER_URL", "amqp://shop:hunter2@127.0.0.1", False),
        ("REDIS_URL", "redis://:hunter2@redis/0", True),
        ("REDIS_URL", "redis://redis/0", False),
        ("REDIS_URL", "rediss://:hunter2@redis/0", False),
        ("ARGOS_AUTHORIZER_URL", "http://shop:hunter2@authorizer", True),
    ],
)
def test_doctor_notes_an_unencrypted_password(settings, name, url, is_reported):
    setattr(settings, name, url)
    findings = [finding for finding in check_settings() if name in finding.problem]
    assert [finding.is_fault for finding in findings] == [False] * is_reported
    assert "hunter2" not in str(findings)


@pytest.mark.parametrize(
    ("address", "is_reported"), [("db/shop", True), ("db/shop?sslmode=require", False), ("[::1]/shop", False)]
)
def test_database_password_without_required_tls_is_found(settings, monkeypatch, address, is_reported):
    monkeypatch.setitem(settings.DATABASES, "default", parse_database_url(f"postgres://shop:hunter2@{address}"))
    assert ("DATABASE_URL" in dict(find_unencrypted_passwords())) == is_reported


def test_unencrypted_apprise_password_is_found_and_stops_the_start_for_mail(settings):
    webhook_urls = ["json://shop:a@hook.example", "jsons://shop:a@hook.example", "json://shop:a@127.0.0.1"]
    settings.ARGOS_NOTIFY_URLS = [*webhook_urls, "mailto://shop:a@mail.example", "mailtos://shop:a@mail.example"]
    assert [number for number, _ in find_unencrypted_urls()] == [1, 4]
    assert [error.msg for error in check_channels()] == [
        "URL number 4 in ARGOS_NOTIFY_URLS would send a mail password unencrypted."
    ]

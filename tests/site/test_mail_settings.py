import smtplib
import ssl
import subprocess
from email.utils import formataddr

import pytest
from aiosmtpd.smtp import AuthResult
from django.core.mail import EmailMessage, mailers
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.environment import mail
from argos_site.core.environment.mail import parse_mailer, parse_recipients, parse_sender
from tests.support.receivers import run_mail_server
from tests.support.servers import find_program


@pytest.mark.parametrize(
    ("url", "expected_port", "expected_option"),
    [
        ("smtps://host", 465, "use_ssl"),
        ("smtp+ssl://host", 465, "use_ssl"),
        ("smtp://host?ssl=True", 465, "use_ssl"),
        ("smtp+tls://host", 587, "use_tls"),
        ("smtp://host/?tls=True&ssl=False", 587, "use_tls"),
        ("smtp://host:2525?EMAIL_USE_TLS=1", 2525, "use_tls"),
        ("smtp://shop:secret@host", 25, "use_tls"),
        ("smtp://shop:secret@127.0.0.1.example.com", 25, "use_tls"),
        ("smtp://shop:secret@[::1]:1025", 1025, None),
        ("smtp://shop:secret@localhost?tls=false", 25, None),
        ("smtp://host", 25, None),
    ],
)
def test_url_selects_port_and_encryption(url, expected_port, expected_option):
    options = parse_mailer(url)["OPTIONS"]
    assert options["port"] == expected_port
    assert {name for name in ("use_tls", "use_ssl") if options[name]} == {expected_option} - {None}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtps://host:587", r"replace smtps:// with smtp\+tls://"),
        ("smtp+tls://host:465", "start the URL with smtps://"),
        ("smtp://shop:secret@host?tls=false", "unencrypted"),
        ("smtp+tls://host?ssl=true", "conflict"),
        ("smtp+tls://host?tls=false", "conflict"),
        ("smtp://host?tls=ture", "true or false"),
        ("smtp://host?starttls=true", "'starttls' is unknown"),
    ],
)
def test_invalid_url_is_rejected_with_the_fix(url, expected):
    with pytest.raises(ValueError, match=expected):
        parse_mailer(url)


@pytest.fixture
def tls_context(tmp_path, monkeypatch):
    """Return a server context whose certificate, for 127.0.0.1, is the only one that clients trust."""
    certificate_path, key_path = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "req -x509 -newkey ed25519 -noenc -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    command = [find_program("openssl"), *options.split(), "-out", certificate_path, "-keyout", key_path]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate_path, key_path)
    return context


class LoginRecorder:
    def __init__(self):
        self.logins = []
        self.server_options = {"authenticator": self.record_login, "auth_require_tls": False}

    def record_login(self, server, session, envelope, mechanism, credentials):
        is_encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.logins.append((credentials.password, is_encrypted))
        return AuthResult(success=True)


def send_message(settings, url):
    settings.MAILERS = {"default": parse_mailer(url)}
    sender = parse_sender("Café, Inc. <shop@example.com>")
    with mailers.default as mailer:
        mailer.send_messages([EmailMessage("Subject", "Body", sender, ["ops@example.com"])])


@pytest.mark.parametrize(
    ("scheme", "query", "context_option"),
    [
        ("smtps", "", "ssl_context"),
        ("smtp", "?ssl=True", "ssl_context"),
        ("smtp+tls", "", "tls_context"),
        ("smtp", "/?tls=True", "tls_context"),
    ],
)
def test_password_reaches_the_server_over_tls(settings, tls_context, scheme, query, context_option):
    recorder = LoginRecorder()
    with run_mail_server(**recorder.server_options, **{context_option: tls_context}) as mailbox:
        send_message(settings, f"{scheme}://shop:a%2Fb@127.0.0.1:{mailbox.port}{query}")
    assert recorder.logins == [(b"a/b", True)]
    assert mailbox.messages[0]["From"].addresses[0].display_name == "Café, Inc."


def test_remote_server_without_starttls_receives_no_password(settings, monkeypatch):
    monkeypatch.setattr(mail, "is_loopback_host", lambda host: False)
    recorder = LoginRecorder()
    with run_mail_server(**recorder.server_options) as mailbox, pytest.raises(smtplib.SMTPNotSupportedError):
        send_message(settings, f"smtp://shop:secret@127.0.0.1:{mailbox.port}")
    assert recorder.logins == []


@pytest.mark.parametrize(
    "text",
    [
        "a@example.com;b@example.com;",
        "a@example.com b@example.com, a@example.com",
        "On Call <a@example.com>, b@example.com",
        "a@example.com On Call <b@example.com>",
        '"Doe, J; <x@example.com>" <a@example.com>; Zoë O\'Neil<b@example.com>',
        "a@example.com (on call), <b@example.com>",
    ],
)
def test_recipients_are_parsed(text):
    assert parse_recipients(text) == ["a@example.com", "b@example.com"]


@given(
    names=st.lists(st.text('ab ,;<>@"\\().', max_size=8), min_size=1, max_size=4),
    separator=st.sampled_from([",", ", ", ";", " ; ", " ", "\n"]),
)
def test_recipients_round_trip(names, separator):
    addresses = [f"user{index}@example.com" for index in range(len(names))]
    assert parse_recipients(separator.join(map(formataddr, zip(names, addresses, strict=True)))) == addresses


@pytest.mark.parametrize("text", ["oncall", "a@example", "On Call <a@example.com", "a@example.com, boss", "A <>", ","])
def test_invalid_recipient_is_rejected(text):
    with pytest.raises(ValueError, match="in item"):
        parse_recipients(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("argos@mailhost", "argos@mailhost"),
        ("Shop <shop@example.com>", "Shop <shop@example.com>"),
        ("Shop, Inc. <shop@example.com>", '"Shop, Inc." <shop@example.com>'),
        ('"Shop, Inc." <shop@example.com>', '"Shop, Inc." <shop@example.com>'),
    ],
)
def test_sender_is_parsed(text, expected):
    assert parse_sender(text) == expected


@pytest.mark.parametrize("text", ["Shop", "Shop shop@example.com", "a@example.com, B <b@example.com>"])
def test_invalid_sender_is_rejected(text):
    with pytest.raises(ValueError, match="one address"):
        parse_sender(text)

"""Every variable read here is described in docs/reference/settings.md."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import django_stubs_ext
from django.utils.functional import SimpleLazyObject

from argos_site.core.addresses import parse_proxies
from argos_site.core.datetimes import parse_time_zone
from argos_site.core.environment import mail, urls, values
from argos_site.core.environment.database_url import parse_database_url
from argos_site.core.environment.env_file import load_env_file
from argos_site.core.environment.secret_file import get_or_create_secret
from argos_site.core.environment.variables import read_event_api_variables, read_setting, reject_unknown_variables

django_stubs_ext.monkeypatch()
_env_file_locations = load_env_file()

# Argos

ARGOS_DATA_DIR = read_setting("ARGOS_DATA_DIR", Path, Path("argos-data")).expanduser().resolve()
ARGOS_PUBLIC_URL = read_setting("ARGOS_PUBLIC_URL", urls.parse_base_url, "").rstrip("/")
ARGOS_TRUSTED_PROXIES = read_setting("ARGOS_TRUSTED_PROXIES", parse_proxies, None)
ARGOS_CORS_ORIGINS = read_setting("ARGOS_CORS_ORIGINS", values.parse_origins, frozenset[str]())
ARGOS_HTTP_THREADS = read_setting("ARGOS_HTTP_THREADS", values.parse_positive_int, 8)
ARGOS_GUARD = "sentinel.guard.request_check.check_request"
ARGOS_CLIENT_ERROR_HOOK = "sentinel.guard.request_check.count_client_error"
ARGOS_PURCHASE_PATHS = read_setting("ARGOS_PURCHASE_PATHS", values.parse_path_patterns, None)
# The bodies and query strings of these calls are written by Stripe and by proxies, so unknown names are accepted.
ARGOS_UNCHECKED_INPUT_PATHS = {"/orders/stripe/webhook", "/sentinel/check"}
ARGOS_PIN_CORE = read_setting("ARGOS_PIN_CORE", values.parse_boolean, True)
ARGOS_MAX_BODY_BYTES = 1024 * 1024
ARGOS_MAX_UPLOAD_BYTES = 64 * 1024 * 1024  # only on ARGOS_UPLOAD_PATHS, for requests that pass ARGOS_STAFF_CHECK
ARGOS_UPLOAD_PATHS = {"/admin/orders/product/import/"}
ARGOS_STAFF_CHECK = "sentinel.guard.staff.is_staff"
ARGOS_LOG_FORMAT = read_setting("ARGOS_LOG_FORMAT", values.make_choice_parser("text", "json"), "text")
ARGOS_LOG_TRACE = read_setting("ARGOS_LOG_TRACE", values.parse_boolean, False)

ARGOS_BROKER_URL = read_setting("ARGOS_BROKER_URL", str, "")  # validated with pika in BusConfig.ready
ARGOS_SKIP_QUEUES: list[str] = read_setting("ARGOS_SKIP_QUEUES", values.parse_list, [])
ARGOS_EVENT_TIME_ZONE = read_setting("ARGOS_EVENT_TIME_ZONE", parse_time_zone, ZoneInfo("UTC"))
ARGOS_DUPLICATE_HOURS = read_setting("ARGOS_DUPLICATE_HOURS", values.parse_positive_int, 24)
ARGOS_QUEUE_TYPE = read_setting("ARGOS_QUEUE_TYPE", values.make_choice_parser("classic", "quorum"), "classic")
ARGOS_QUEUE_ALERT_DEPTH = read_setting("ARGOS_QUEUE_ALERT_DEPTH", values.parse_positive_int, 10_000)
ARGOS_RETRY_SECONDS = (1, 4, 16, 64, 256)

ARGOS_OPEN_SELL = read_setting("ARGOS_OPEN_SELL", values.parse_boolean, False)
ARGOS_CURRENCY = read_setting("ARGOS_CURRENCY", values.parse_currency, "USD")
ARGOS_AUTHORIZER_URL = read_setting("ARGOS_AUTHORIZER_URL", urls.parse_base_url, "")
ARGOS_AUTHORIZER_SECONDS = read_setting("ARGOS_AUTHORIZER_SECONDS", values.parse_positive_int, 10)
ARGOS_MAX_CHECKOUTS = read_setting("ARGOS_MAX_CHECKOUTS", values.parse_positive_int, 6000)
ARGOS_HOLD_SECONDS = read_setting("ARGOS_HOLD_SECONDS", values.parse_positive_int, 900)

STRIPE_SECRET_KEY = read_setting("STRIPE_SECRET_KEY", values.make_prefix_parser("sk_", "rk_"), "")
STRIPE_WEBHOOK_SECRET = read_setting("STRIPE_WEBHOOK_SECRET", str, "")
STRIPE_API_URL = read_setting("STRIPE_API_URL", urls.parse_base_url, "https://api.stripe.com")
ARGOS_STRIPE_RATE_LIMIT = read_setting(
    "ARGOS_STRIPE_RATE_LIMIT", values.parse_positive_int, 100 if "_live_" in STRIPE_SECRET_KEY else 25
)
ARGOS_STRIPE_ENDPOINT_RATE_LIMIT = read_setting("ARGOS_STRIPE_ENDPOINT_RATE_LIMIT", values.parse_positive_int, 25)

REDIS_URL = read_setting("REDIS_URL", urls.parse_redis_url, "")
ARGOS_BAN_ON_PEER_ALERTS = read_setting("ARGOS_BAN_ON_PEER_ALERTS", values.parse_boolean, False)
ARGOS_GEOIP_FILES = read_setting("ARGOS_GEOIP_FILES", values.parse_path_list, list[str]())
ARGOS_ADDRESS_DAYS = read_setting("ARGOS_ADDRESS_DAYS", values.parse_positive_int, 30)
ARGOS_BUYER_DAYS = read_setting("ARGOS_BUYER_DAYS", values.parse_positive_int, 365)

ARGOS_NOTIFY_URLS: list[str] = read_setting("ARGOS_NOTIFY_URLS", urls.parse_apprise_urls, [])
ARGOS_ALERT_EMAILS: list[str] = read_setting("ARGOS_ALERT_EMAILS", mail.parse_recipients, [])
ARGOS_WEBHOOK_URLS: list[str] = read_setting("ARGOS_WEBHOOK_URLS", urls.parse_webhook_urls, [])
ARGOS_WEBHOOK_SECRET = read_setting("ARGOS_WEBHOOK_SECRET", str, "")
ARGOS_REMIND_MINUTES = read_setting("ARGOS_REMIND_MINUTES", values.parse_positive_int, 15)
ARGOS_DIGEST_MINUTES = read_setting("ARGOS_DIGEST_MINUTES", values.parse_positive_int, 15)
ARGOS_QUIET_MINUTES = read_setting("ARGOS_QUIET_MINUTES", values.parse_positive_int, 60)
ARGOS_ALERT_DAYS = read_setting("ARGOS_ALERT_DAYS", values.parse_positive_int, 365)

EVENT_API = read_event_api_variables()
EMAIL_CONFIRMATION_URL_TEMPLATE = read_setting("EMAIL_CONFIRMATION_URL_TEMPLATE", str, "")

ARGOS_WAREHOUSE_THREADS = read_setting("ARGOS_WAREHOUSE_THREADS", values.parse_positive_int, 1)
# AMQP's prefetch count is a 16-bit integer.
ARGOS_WAREHOUSE_PREFETCH = min(read_setting("ARGOS_WAREHOUSE_PREFETCH", values.parse_positive_int, 2000), 65_535)

# Django

# Lazy, so that importing the settings writes no file.
SECRET_KEY = read_setting("ARGOS_SECRET_KEY", str, "") or SimpleLazyObject(
    lambda: get_or_create_secret(ARGOS_DATA_DIR / "secret_key")
)
ROOT_URLCONF = "argos_site.urls"
WSGI_APPLICATION = "argos_site.wsgi.application"
TIME_ZONE = "UTC"
USE_I18N = False
FORMAT_MODULE_PATH = "argos_site.formats"

_extra_apps = read_setting("ARGOS_EXTRA_APPS", values.parse_app_list, list[str]())
INSTALLED_APPS = [
    "argos_site",
    "argos_site.bus",
    "orders",
    "sentinel",
    "notify",
    "warehouse",
    *_extra_apps,
    "unfold.apps.BasicAppConfig",
    "unfold.contrib.filters",
    "ninja",  # serves /docs from its own static files instead of a CDN
    "argos_site.backoffice.apps.UnfoldAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]

# For pages only: API calls have no session, and skip all of it (see server/dispatcher.py).
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "argos_site.backoffice.history.operator_middleware",
    "sentinel.guard.staff.staff_cookie_middleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "argos_site.backoffice.submissions.deduplicate_submissions",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": read_setting("ARGOS_TEMPLATE_DIR", lambda text: [Path(text).resolve()], list[Path]()),
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

_database: dict[str, Any] = read_setting(
    "DATABASE_URL",
    parse_database_url,
    {"ENGINE": "django.db.backends.sqlite3", "NAME": ARGOS_DATA_DIR / "argos.sqlite3"},
)
_connection_count = read_setting("ARGOS_DATABASE_CONNECTIONS", values.parse_positive_int, 16)
if _database["ENGINE"].endswith("sqlite3"):
    _database["ENGINE"] = "argos_site.db.backends.sqlite3"
    _database["CONN_MAX_AGE"] = None
    _database["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        "transaction_mode": "IMMEDIATE",  # a deferred transaction fails, without waiting, on a lock upgrade
        "timeout": 30,
    }
else:
    _database["ENGINE"] = "argos_site.db.backends.postgresql"
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        # These detect a connection whose peer is gone, as after a failover. They are not sent to the server.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 25_000,
        "pool": {
            "min_size": 2,
            # The reader and writer threads each keep one.
            "max_size": 2 + _connection_count,
            "timeout": 5,
            "reconnect_timeout": 3,  # past this, the pool's backoff would outlast the outage
        },
        **_database.get("OPTIONS", {}),
    }
_database["DISABLE_SERVER_SIDE_CURSORS"] = True  # they outlive a transaction, which PgBouncer does not support
DATABASES = {"default": _database}

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if ARGOS_PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(ARGOS_PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [ARGOS_PUBLIC_URL]
if ARGOS_PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 86_400
    # HSTS for subdomains, and preloading, would affect hosts that Argos does not serve.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

EMAIL_URL = read_setting("EMAIL_URL", str, "")  # nothing is sent without it
MAILERS = {"default": read_setting("EMAIL_URL", mail.parse_mailer, mail.parse_mailer("smtp://localhost"))}
DEFAULT_FROM_EMAIL = read_setting(
    "ARGOS_EMAIL_FROM", mail.parse_sender, f"argos@{urlsplit(ARGOS_PUBLIC_URL).hostname or 'localhost'}"
)

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
CSRF_FAILURE_VIEW = "argos_site.api.error_pages.handle_csrf_failure"
LOGIN_REDIRECT_URL = "admin:index"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # so that there is no collectstatic step

NINJA_PAGINATION_CLASS = "argos_site.api.pagination.Pagination"

UNFOLD = {
    "SITE_TITLE": "Argos Mesh",
    "SITE_HEADER": "Argos Mesh",
    "SITE_SYMBOL": "visibility",
    "SITE_URL": "/docs",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}argos/icon.svg"}],
    "SIDEBAR": {"navigation": "argos_site.backoffice.dashboard.get_navigation"},
    "STYLES": [f"{STATIC_URL}argos/admin.css"],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"()": "argos_site.core.logs.TextFormatter"},
        "json": {"()": "argos_site.core.logs.JsonFormatter"},
    },
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": ARGOS_LOG_FORMAT},
        "null": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["console"], "level": "INFO"},
    "loggers": {
        "argos.trace": {"level": "INFO" if ARGOS_LOG_TRACE else "WARNING"},
        "django": {"handlers": []},
        "django.request": {"level": "ERROR"},  # a warning per 4xx response would flood the log
        # These two can log a channel's secret URL. notify reads Apprise's warnings only for the HTTP status.
        "apprise": {"level": "WARNING", "handlers": ["null"], "propagate": False},
        "urllib3": {"level": "CRITICAL"},
        "dramatiq": {"level": "WARNING"},
        "_granian": {"level": "WARNING"},
        "stripe": {"level": "WARNING"},
        "httpx": {"level": "WARNING"},
        "pika": {"level": "CRITICAL"},  # the bus reports each of its failures once
        "pika.channel": {"level": "ERROR"},  # the only report of a delivery that pika rejects
    },
}

reject_unknown_variables(file_locations=_env_file_locations, extra_apps=_extra_apps)

from django.apps import AppConfig
from django.conf import settings
from django.contrib.auth.signals import user_login_failed
from django.core.signals import setting_changed


class SentinelConfig(AppConfig):
    name = "sentinel"
    menu = {"ban": "block", "allowedaddress": "verified_user", "detection": "radar", "rulesetting": "tune"}
    roles = {"Support": ["view_ban", "change_ban", "view_allowedaddress", "view_detection"]}

    def ready(self) -> None:
        from argos_site.api.errors import request_refused
        from argos_site.core.errors import UnauthorizedError
        from argos_site.runtime.scheduler import background_services
        from sentinel.bans.redis_blacklist import create_blacklist_loop
        from sentinel.geo import open_geoip_file
        from sentinel.guard.auth_failures import count_invalid_api_key, count_invalid_password
        from sentinel.windows.store import reset_limiter_state

        user_login_failed.connect(count_invalid_password)
        request_refused.connect(count_invalid_api_key, sender=UnauthorizedError)
        setting_changed.connect(reset_limiter_state)
        for path in settings.ARGOS_GEOIP_FILES:
            open_geoip_file(path)  # an unusable file fails the start, instead of the first ban
        if settings.REDIS_URL:
            background_services.append(create_blacklist_loop)

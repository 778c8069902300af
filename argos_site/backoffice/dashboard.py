"""The admin's home page and menu. An app declares panels in a module called `panels`, and a `menu` in its config."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.apps import apps
from django.contrib import admin, messages
from django.http import HttpRequest, JsonResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.module_loading import autodiscover_modules

type PanelRenderer = Callable[[HttpRequest], str]


@dataclass(frozen=True)
class Panel:
    title: str
    position: int
    permission: str
    url_name: str
    is_wide: bool
    render: PanelRenderer


_panels: list[Panel] = []


def panel(
    title: str, *, position: int, permission: str, url_name: str, wide: bool = False
) -> Callable[[PanelRenderer], PanelRenderer]:
    """Register a function that returns a panel's HTML. It runs about once a second per open dashboard."""

    def register(render: PanelRenderer) -> PanelRenderer:
        _panels.append(Panel(title, position, permission, url_name, wide, render))
        return render

    return register


def render_action_button(request: HttpRequest, record: Any, action: str, label: str) -> str:
    """Render a button for the admin action `action`, or nothing if the user lacks the change permission."""
    meta = record._meta
    if not request.user.has_perm(f"{meta.app_label}.change_{meta.model_name}"):
        return ""
    url = reverse(f"admin:{meta.app_label}_{meta.model_name}_changelist")
    return render_to_string(
        "argos/action_button.html", {"url": url, "action": action, "record": record, "label": label}
    )


@cache
def _discover_panels() -> list[Panel]:
    autodiscover_modules("panels")
    return sorted(_panels, key=lambda panel: panel.position)


def panels_view(request: HttpRequest) -> JsonResponse:
    permitted_panels = [panel for panel in _discover_panels() if request.user.has_perm(panel.permission)]
    contexts = [{"panel": panel, "body": panel.render(request)} for panel in permitted_panels]
    return JsonResponse({"panels": [render_to_string("argos/panel.html", context) for context in contexts]})


def messages_view(request: HttpRequest) -> JsonResponse:
    """Consume the pending messages, which hold the result of the action that a panel's button posted."""
    pending = [{"level": message.level_tag, "text": str(message)} for message in messages.get_messages(request)]
    return JsonResponse({"messages": pending})


_ACCESS_MENU = {"apikey": "key", "user": "person", "group": "group", "auditentry": "history"}


def get_navigation(request: HttpRequest) -> list[dict[str, Any]]:
    """Return the sidebar entries that the user may view. Each app's `menu` sets their order and icons."""
    groups: dict[str, list[dict[str, str]]] = {
        "": [{"title": "Dashboard", "icon": "monitoring", "link": reverse("admin:index")}]
    }
    models_by_app = {app["app_label"]: app["models"] for app in admin.site.get_app_list(request)}
    for config in sorted(apps.get_app_configs(), key=lambda config: config.name.startswith("argos_site")):
        is_access = config.label in ("argos_site", "auth")
        icons = _ACCESS_MENU if is_access else getattr(config, "menu", {})
        models = {
            model["object_name"].lower(): model for model in models_by_app.get(config.label, []) if model["admin_url"]
        }
        for name in dict.fromkeys([*icons, *models]):
            if name in models:
                model_admin = admin.site.get_model_admin(models[name]["model"])
                item = {
                    "title": getattr(model_admin, "menu_title", "") or models[name]["name"],
                    "icon": icons.get(name, "table"),
                    "link": models[name]["admin_url"],
                }
                groups.setdefault("Access" if is_access else str(config.verbose_name), []).append(item)
    access_items = groups.pop("Access", [])
    return [{"title": title, "items": items} for title, items in [*groups.items(), ("Access", access_items)] if items]

"""The parts of bench.sizes that run inside `argos shell`: finding pages and commands, and timing background work."""

import re
import time

from django.contrib import admin
from django.contrib.auth.models import User
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from argos_site.backoffice.filters import DaysFilter
from argos_site.management.catalog import load_argos_commands
from argos_site.runtime import scheduler
from orders.models import Drop
from tests.support.waiting import wait_until

MIN_PAGINATED_ROW_COUNT = 100
SEARCH_TERMS = ["777", "unmatched"]
ADDRESS_TERMS = ["198.18.3.9", "198.18.3.0/24"]
EXTRA_SEARCH_TERMS = {
    "order": ["buyer777@example.com", "pi_777", "1000000000000777", "ending in 4242", *ADDRESS_TERMS],
    "alert": ["ddos", *ADDRESS_TERMS],
    "ban": ["11.0.3.8", "11.0.3.0/24", "1000000777"],
    "detection": ["11.0.3.8", "11.0.3.0/24"],
    "auditentry": ["Order 777"],
}
SITE_PAGES = ["", "panels/", "panels/messages/", "search/?s=order", "password_change/"]
SITE_PAGES += ["autocomplete/?app_label=orders&model_name=stockmovement&field_name=product&term=777"]


def discover_operations():
    """Return the paths of admin pages, the `[name, list path, form]` of admin actions, and the command names."""
    request = RequestFactory().get("/")
    request.user = User.objects.get(is_superuser=True)
    pages, actions = {f"/admin/{page}": f"/admin/{page}" for page in SITE_PAGES}, []
    for model, model_admin in admin.site._registry.items():
        path = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        pages[path] = path
        if not model._meta.managed:
            continue
        row_ids = list(model_admin.get_queryset(request).order_by("-pk").values_list("pk", flat=True)[:10])
        changelist = model_admin.get_changelist_instance(request)
        pages |= {path + query: path + query for query in _list_queries(model_admin, changelist)}
        if model.objects.count() >= MIN_PAGINATED_ROW_COUNT:
            pages[f"{path}?p=LAST"] = f"{path}?p={changelist.paginator.num_pages}"
        for route in _list_routes(model_admin, request, has_rows=bool(row_ids)):
            pages[path + route] = path + route.replace("ID", str(row_ids[0] if row_ids else ""))
        for name, row_id in zip(model_admin.get_actions(request), row_ids, strict=False):
            actions.append([name, path, {"action": name, "_selected_action": row_id}])
    return {"pages": pages, "actions": actions, "commands": list(load_argos_commands())}


def _list_queries(model_admin, changelist):
    """Yield a query string for each search term, and for the first and last choice of each filter."""
    if model_admin.search_fields:
        yield from (f"?q={term}" for term in SEARCH_TERMS + EXTRA_SEARCH_TERMS.get(model_admin.opts.model_name, []))
    for spec in changelist.filter_specs:
        if isinstance(spec, DaysFilter):
            yield f"?{spec.parameter_name}_from={timezone.localdate()}"
        else:
            queries = [choice["query_string"] for choice in spec.choices(changelist)]
            yield from queries[1:2] + queries[2:][-1:]


def _list_routes(model_admin, request, *, has_rows):
    """Yield the admin's routes that the user may open, with ID in place of each parameter."""
    excluded = {"", "ID/"}  # the list, and a redirect
    excluded |= set() if model_admin.has_add_permission(request) else {"add/"}
    excluded |= set() if model_admin.has_delete_permission(request) else {"ID/delete/"}
    for url in model_admin.get_urls():
        route = re.sub(r"\(\?P<\w+>(\w+).*?\)", r"\1", str(url.pattern)).strip("^$").replace("\\", "")
        route = re.sub(r"<.*?>", "ID", route)
        if route not in excluded and (has_rows or "ID" not in route):
            yield route


def time_draw():
    """Close the seeded draw, and return the seconds until the server has finished it."""
    draws, closed_at = Drop.objects.filter(mode=Drop.Mode.DRAW), timezone.now()
    draws.update(closes_at=closed_at)
    finished_at = wait_until(lambda: draws.get().draw_finished_at, timeout=500)
    return (finished_at - closed_at).total_seconds()


def time_jobs():
    """Return the seconds that one run of each periodic job takes, after a first run."""
    autodiscover_modules("jobs")
    durations = {}
    for name, job in scheduler._jobs.items():
        job.task()
        start_time = time.monotonic()
        job.task()
        durations[name] = time.monotonic() - start_time
    return durations

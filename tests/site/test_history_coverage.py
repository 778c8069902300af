"""Fails if a staff entry point that writes has no call path to `record_action`. test_history.py checks the entries."""

import inspect
from types import CodeType, FunctionType, ModuleType

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.management import get_commands, load_command_class
from django.test import RequestFactory

from argos_site.api.root import api
from argos_site.audit import record_action, record_deletions
from argos_site.management.base import DatabaseCommand

PACKAGES = ("argos_site", "orders", "sentinel", "notify", "warehouse")
BUYER_PATH_PREFIXES = ("/shopping-cart", "/orders/products/{product_id}/sell", "/orders/stripe/webhook")
READ_ONLY_COMMANDS = {"doctor", "event_api_keys", "reconcile", "replay_log", "topology"}
INFRASTRUCTURE_COMMANDS = {
    "copy_embedded_data",
    "demo",
    "event_api_listener",
    "migrate",
    "run_consumers",
    "sandbox_authorizer",
    "serve",
}
ACCOUNT_COMMANDS = {"changepassword", "createsuperuser"}  # recorded by signal receivers


def get_referenced_names(code):
    nested_codes = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*map(get_referenced_names, nested_codes))


def can_reach_record_action(function, owner=None, visited=None):
    """Follow the global functions, module attributes and methods of `owner` or its form that `function` names."""
    function, visited = inspect.unwrap(getattr(function, "__func__", function)), visited or set()
    if function is record_action or function is record_deletions:
        return True
    if not isinstance(function, FunctionType) or function in visited or not function.__module__.startswith(PACKAGES):
        return False
    visited.add(function)
    names = get_referenced_names(function.__code__)
    values = [function.__globals__.get(name) for name in names]
    namespaces = [owner, getattr(owner, "form", None), *(value for value in values if isinstance(value, ModuleType))]
    values += [inspect.getattr_static(namespace, name, None) for namespace in namespaces for name in names]
    return any(can_reach_record_action(value, owner, visited) for value in values if isinstance(value, FunctionType))


def get_admin_writers(request):
    for model in filter(admin.site.is_registered, apps.get_models()):
        model_admin = admin.site.get_model_admin(model)
        if model._meta.app_label == "auth":  # recorded by signal receivers
            continue
        names = [*(model_admin.actions or ()), *model_admin.actions_list, *model_admin.actions_detail]
        names = [
            name for name in names if list(getattr(getattr(model_admin, name), "allowed_permissions", ())) != ["view"]
        ]
        if model_admin.has_add_permission(request) or model_admin.has_change_permission(request):
            names.append("save_model")
        if model_admin.has_delete_permission(request):
            names += ["delete_model", "delete_selected" if "delete_selected" in names else "delete_queryset"]
        yield from ((type(model_admin), name) for name in names)


def test_every_writing_admin_action_records(admin_user):
    request = RequestFactory().get("/admin/")
    request.user = admin_user
    writers = list(get_admin_writers(request))
    assert len(writers) > 25
    assert [(owner, name) for owner, name in writers if not can_reach_record_action(getattr(owner, name), owner)] == []


def test_every_operator_api_write_records():
    views = {
        f"{operation.methods} {path}": operation.view_func
        for router in api._get_bound_routers()
        for path, path_view in router.path_operations.items()
        for operation in path_view.operations
        if set(operation.methods) - {"GET", "HEAD"} and not path.startswith(BUYER_PATH_PREFIXES)
    }
    assert len(views) > 15
    assert [name for name, view in views.items() if not can_reach_record_action(view)] == []


@pytest.mark.parametrize(
    "name",
    sorted(
        {name for name, app in get_commands().items() if app.startswith(PACKAGES) and not name.startswith("export_")}
        - (READ_ONLY_COMMANDS | INFRASTRUCTURE_COMMANDS | ACCOUNT_COMMANDS)
    ),
)
def test_every_writing_command_records(name):
    command = load_command_class(get_commands()[name], name)
    assert isinstance(command, DatabaseCommand)  # which binds the operator
    assert can_reach_record_action(command.handle, type(command))


def test_command_that_records_nothing_is_detected():
    command = load_command_class("orders", "export_orders")
    assert not can_reach_record_action(command.handle, type(command))

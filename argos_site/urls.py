from django.contrib import admin
from django.urls import path
from django.views.generic import RedirectView

from argos_site.api import error_pages, errors
from argos_site.api.root import api
from argos_site.backoffice import dashboard

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("", api.urls),
    path("admin/panels/", admin.site.admin_view(dashboard.panels_view), name="panels"),
    path("admin/panels/messages/", admin.site.admin_view(dashboard.messages_view), name="panel_messages"),
    path("admin/", admin.site.urls),
]

handler400 = errors.handle_bad_request
handler403 = error_pages.handle_forbidden
handler404 = error_pages.handle_not_found
handler500 = errors.handle_server_error

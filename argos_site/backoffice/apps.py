from django.contrib.admin.apps import AdminConfig


class UnfoldAdminConfig(AdminConfig):
    """Unfold's default configuration would replace the site, and its models, whenever INSTALLED_APPS is overridden."""

    default_site = "unfold.sites.UnfoldAdminSite"

import pytest
from django.db.models import Sum

from orders.models import Product
from tests.support.commands import run_command


@pytest.fixture
def product_id(shop, authorizer):
    """Yield a product with 10 units at 4.50, then check that every change of stock is in the ledger."""
    yield shop.add_product(stock=10, price=4.50)
    for product in Product.objects.annotate(movement_total=Sum("movements__change", default=0)):
        assert product.stock == product.movement_total


@pytest.fixture
def run_import(tmp_path, event_bus):
    def run(text, *options):
        (tmp_path / "catalogue.csv").write_bytes(text.encode())
        return run_command("import_products", tmp_path / "catalogue.csv", *options)

    return run

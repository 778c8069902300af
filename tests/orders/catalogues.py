"""Catalogue files and helpers that the import tests share."""

from pathlib import Path

from orders.catalogue.importing.apply import import_catalogue
from orders.catalogue.importing.parser import parse_catalogue
from orders.models import Product

SHOPIFY_CSV = """\
Handle,Title,Body (HTML),Option1 Name,Option1 Value,Option2 Value,Variant SKU,Variant Inventory Tracker,\
Variant Inventory Qty,Variant Price,Image Src,Status
tee,Tee,"<p>Soft,
very soft</p>",Size,S,Red,'001,shopify,3,20.00,a.jpg,active
tee,,,,M,Red,'001,shopify,0,21.00,,
tee,,,,,,,,,,b.jpg,
tee,,,,L,Red,,shopify,-2,22.00,,
gift,Gift,,Title,Default Title,,,,,0.00,,active
book,Book,,Title,Default Title,,'0042,,,9.00,,active
next,Next,,Title,Default Title,,,shopify,5,9.00,,draft
"""

WOOCOMMERCE_CSV = """\
ID,Type,SKU,Name,Published,In stock?,Stock,Sale price,Date sale price ends,Regular price,Parent,Attribute 1 value(s)
1,variable,hood,Hoodie,1,1,,,,,,"Red, Blue"
2,variation,,Hoodie,1,1,4,42,,45,hood,Red
3,variation,hood-b,Hoodie - Blue,1,0,,30,2020-01-01 23:59:59,45,id:1,Blue
4,"simple, downloadable, virtual",album,Album,1,1,,,,15,,
5,grouped,set,Set,1,1,,,,,,
6,simple,cap,Cap,1,1,'-1,,,18,,
"""


def read_sample(name):
    return (Path(__file__).parent / "samples" / f"{name}.csv").read_text()


def parse_rows(text):
    catalogue = parse_catalogue(text.encode())
    return [(row.sku, row.name, str(row.price), row.stock) for row in catalogue.product_rows], catalogue.skipped_rows


def import_text(text, *, set_stock=False, include_drafts=False, time_zone=None):
    catalogue = parse_catalogue(text.encode(), time_zone=time_zone)
    return import_catalogue(catalogue, set_stock=set_stock, include_drafts=include_drafts, performed_by="test")


def get_values(*field_names):
    """Return a tuple for each product in order of creation, or a plain value if there is one field name."""
    return list(Product.objects.order_by("pk").values_list(*field_names, flat=len(field_names) == 1))


def get_skip_reason(plan):
    ((_, reason),) = plan.skipped_rows
    return reason

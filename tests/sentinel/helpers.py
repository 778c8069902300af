from collections import Counter

from tests.support.shop import BOT_ADDRESS


def request_products(shop, address=BOT_ADDRESS):
    return shop.send_anonymous("GET", "/orders/products", address)


def count_sale_statuses(shop, addresses, product_id=0):
    return Counter(shop.sell(product_id, address=address).status_code for address in addresses)


def submit_login(shop, password):
    """Post the admin login form from BOT_ADDRESS, fetching a CSRF token first if there is none."""
    if "csrftoken" not in shop.cookies:
        shop.send_anonymous("GET", "/admin/login/", BOT_ADDRESS)
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": shop.cookies["csrftoken"]}
    return shop.send_anonymous("POST", "/admin/login/", BOT_ADDRESS, data=form)

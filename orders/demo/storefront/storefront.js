const API_URL = document.querySelector("meta[name=argos-url]").content;
const POLL_INTERVAL_MS = 2000;
const PENDING_STATUSES = ["authorising", "processing", "requires_action", "unknown"];
const DROP_ERROR_MESSAGES = {
  not_on_sale: "This product is not on sale now. Nothing was charged.",
  over_buyer_limit: "This is over the drop's limit per buyer. Remove the product to buy the rest. Nothing was charged.",
};

const getElement = (id) => document.getElementById(id);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const formatMoney = (amount, currency) => amount.toLocaleString(undefined, { style: "currency", currency });
// The cart's id is a secret, so it is kept out of the page's URL.
const getCartPath = () => `/shopping-carts/${sessionStorage.cartId}`;

let displayedTotal = null;

class ApiError extends Error {
  constructor(response, body) {
    super(body.message);
    this.status = response.status;
    this.code = body.code;
    this.retryAfterSeconds = Number(response.headers.get("Retry-After"));
  }
}

async function callApi(method, path, body) {
  const response = await fetch(API_URL + path, {
    method,
    headers: body ? { "Content-Type": "application/json" } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  if (!response.ok) throw new ApiError(response, await response.json());
  return response.status === 204 ? null : response.json();
}

function showMessage(text, className = "") {
  Object.assign(getElement("message"), { textContent: text, className });
}

function describeError(error) {
  if (!(error instanceof ApiError)) return `The request failed: ${error.message}`;
  const message = DROP_ERROR_MESSAGES[error.code] ?? error.message;
  return error.retryAfterSeconds ? `${message} Try again in ${error.retryAfterSeconds} s.` : message;
}

/** Run `action` with the controls disabled, so that a double click sends one request, and show its error. */
async function runAction(action) {
  const focusedElement = document.activeElement;
  getElement("controls").disabled = true;
  showMessage("");
  try {
    await action();
  } catch (error) {
    showMessage(describeError(error), "error");
  } finally {
    getElement("controls").disabled = false;
    focusedElement.focus({ preventScroll: true });
  }
}

/** Text is set with `textContent`, so a product's name is never parsed as HTML. */
function createRow(name, price, buttonText, action) {
  const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const row = createElement("li");
  row.append(
    createElement("span", { textContent: name }),
    createElement("span", { textContent: price }),
    createElement("button", { textContent: buttonText, disabled: !action, onclick: () => runAction(action) }),
  );
  return row;
}

async function loadProducts() {
  const { items } = await callApi("GET", "/orders/products");
  const rows = items.map(({ productID, productName, productPrice, productStock, tracksStock = true }) =>
    productStock || !tracksStock
      ? createRow(productName, productPrice.toFixed(2), "Add", () => addItem(productID))
      : createRow(productName, productPrice.toFixed(2), "Sold out"),
  );
  getElement("products").replaceChildren(...rows);
}

function renderCart({ items = [], total = null, currency } = {}) {
  const rows = items.map((line) =>
    createRow(`${line.quantity} × ${line.name ?? "Deleted product"}`, formatMoney(line.total, currency), "Remove", () =>
      removeItem(line.product_id),
    ),
  );
  getElement("lines").replaceChildren(...rows);
  getElement("total").textContent = rows.length ? `Total: ${formatMoney(total, currency)}` : "Your cart is empty.";
  getElement("pay").disabled = !rows.length;
  displayedTotal = total;
}

function discardCart() {
  sessionStorage.removeItem("cartId");
  renderCart();
}

async function loadCart() {
  try {
    const cart = await callApi("GET", getCartPath());
    renderCart(cart);
    return cart;
  } catch (error) {
    if (error.status === 404) discardCart(); // it has expired
    throw error;
  }
}

async function addItem(productId) {
  sessionStorage.cartId ??= (await callApi("POST", "/shopping-cart", { customer_id: 0 })).shopping_cart_id;
  await callApi("POST", `${getCartPath()}/addItem`, { product_id: productId, quantity: 1 });
  await loadCart();
}

async function removeItem(productId) {
  await callApi("DELETE", `${getCartPath()}/items/${productId}`);
  await loadCart();
}

async function checkOut({ email, card, ...address }) {
  try {
    const result = await callApi("POST", `${getCartPath()}/checkout`, {
      credit_card_number: card,
      email,
      shipping_address: Object.fromEntries(Object.entries(address).filter(([, value]) => value)),
      expected_total: displayedTotal,
    });
    await followOrder({ status: "placed", ...result }); // a 202 has a `status`, and a 200 has none
  } catch (error) {
    if (error.code === "payment_pending") return showOutcome(await waitForOrder());
    if (error.code !== "price_changed") throw error;
    const { total, currency } = await loadCart();
    showMessage(`The total is now ${formatMoney(total, currency)}. Nothing was charged. Pay again to accept it.`, "error");
  }
}

/** A draw can close days later, so an entry is shown at once and not polled. */
async function followOrder(order) {
  showOutcome(PENDING_STATUSES.includes(order.status) ? await waitForOrder() : order);
}

/** Poll the cart until its order has an outcome. Transient errors do not end the wait. */
async function waitForOrder() {
  showMessage("Your order is being processed. You can reload this page.");
  for (let delayMs = POLL_INTERVAL_MS; ; ) {
    await sleep(delayMs);
    try {
      const { order } = await loadCart();
      if (!PENDING_STATUSES.includes(order?.status)) return order;
      delayMs = Math.min(delayMs * 1.5, 30_000);
    } catch (error) {
      if (error.status < 429) throw error;
      delayMs = Math.max(POLL_INTERVAL_MS, (error.retryAfterSeconds ?? 0) * 1000);
    }
  }
}

function showOutcome(order) {
  const status = order?.status ?? "not_charged";
  if (status === "entered") {
    getElement("pay").disabled = true;
    return showMessage("You are in the draw, and are charged only if you win. Reload this page after it closes.");
  }
  if (!["declined", "not_charged"].includes(status)) discardCart();
  if (["placed", "shipped"].includes(status)) showMessage(`Thank you. Order ${order.order_id} is ${status}.`);
  else if (status === "not_drawn") showMessage("Your entry was not drawn. Nothing was charged.");
  else showMessage(`Your order was not completed: ${status.replace("_", " ")}.`, "error");
}

getElement("checkout").addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target)); // read first: FormData omits disabled controls
  runAction(() => checkOut(fields));
});

runAction(async () => {
  await loadProducts();
  if (!sessionStorage.cartId) return;
  const { order } = await loadCart();
  if (order) await followOrder(order);
});

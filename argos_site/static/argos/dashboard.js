// Polls the dashboard's panels and posts their actions. An update never moves a button under the pointer.

const INTERVAL_MS = 800;
const TIMEOUT_MS = 5000;
const REACTION_MS = 700; // a click this soon after an update was aimed at the previous layout
const grid = document.getElementById("argos-panels");
const statusBanner = document.getElementById("argos-status");
const resultBanner = document.getElementById("argos-result");
const renderedPanels = [];
const submissionIds = new Map(); // by control key; an entry lasts until its button disappears or its action fails
let pausedPanel = null;
let previousButtons = [];

function showStatus(text) {
  if (statusBanner.textContent !== text) statusBanner.textContent = text;
  statusBanner.hidden = !text;
}

function showResult(text, isProblem) {
  resultBanner.hidden = !text;
  resultBanner.classList.toggle("argos-danger", isProblem);
  resultBanner.firstElementChild.textContent = text;
}

function describeError(error) {
  return error.name === "TimeoutError" ? `no response in ${TIMEOUT_MS / 1000} seconds` : error.message;
}

async function fetchJson(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.redirected) location.reload(); // the session has ended
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// Identifies a link or button across renders.
function getControlKey(control) {
  return control.ariaLabel ?? control.href;
}

function replacePanel(index, html) {
  const focusedKey = grid.children[index].contains(document.activeElement) && getControlKey(document.activeElement);
  grid.children[index].outerHTML = html;
  if (!focusedKey) return;
  const controls = [...grid.children[index].querySelectorAll("a, button")];
  // If the row is gone, focus the heading, so that a second Enter cannot act on another row.
  (controls.find((control) => getControlKey(control) === focusedKey) ?? controls[0]).focus({ preventScroll: true });
}

function recordButtonPositions() {
  const expiresAt = performance.now() + REACTION_MS;
  previousButtons = [...grid.querySelectorAll("button")].map((button) => (
    { key: getControlKey(button), box: button.getBoundingClientRect(), expiresAt }
  ));
}

async function refreshPanels() {
  const { panels } = await fetchJson(grid.dataset.url);
  recordButtonPositions();
  panels.forEach((html, index) => {
    if (html === renderedPanels[index] || grid.children[index] === pausedPanel) return;
    renderedPanels[index] = html;
    if (grid.children[index]) replacePanel(index, html);
    else grid.insertAdjacentHTML("beforeend", html);
  });
  const buttonKeys = new Set([...grid.querySelectorAll("button")].map(getControlKey));
  for (const key of submissionIds.keys()) if (!buttonKeys.has(key)) submissionIds.delete(key);
  showStatus(panels.length ? "" : "Your account has no permissions yet. Ask to be added to a group.");
}

async function pollPanels() {
  if (!document.hidden) {
    await refreshPanels().catch((error) => showStatus(`These figures are out of date, because Argos cannot be reached: ${describeError(error)}.`));
  }
  setTimeout(pollPanels, INTERVAL_MS);
}

// Fixes the height of the grid's rows too, so that the other panels keep updating without moving this one.
function setPausedPanel(panel) {
  if (panel === pausedPanel) return;
  pausedPanel?.classList.remove("argos-paused");
  grid.style.gridTemplateRows = panel ? getComputedStyle(grid).gridTemplateRows : "";
  panel?.classList.add("argos-paused");
  pausedPanel = panel;
}

// Returns the admin's messages about the action.
async function postAction(form, key) {
  // The server applies identical submissions once, so a second press of a re-rendered button has no effect.
  if (!submissionIds.has(key)) submissionIds.set(key, performance.now());
  const body = new URLSearchParams(new FormData(form));
  body.set("csrfmiddlewaretoken", grid.dataset.csrf);
  body.set("_submission", submissionIds.get(key));
  // `form.action` would return the input named "action", not the URL.
  const response = await fetch(form.getAttribute("action"), {
    method: "POST",
    body,
    redirect: "manual", // rendering the change list would consume the messages
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.type !== "opaqueredirect") throw new Error(`HTTP ${response.status}`);
  return (await fetchJson(grid.dataset.messagesUrl)).messages;
}

grid.addEventListener("pointerover", (event) => {
  if (event.pointerType !== "touch") setPausedPanel(event.target.closest("section:has(form)"));
});
grid.addEventListener("pointerleave", () => setPausedPanel(null));
resultBanner.querySelector("button").addEventListener("click", () => showResult("", false));

// A finger does not hover, so it cannot pause the panel before it taps.
grid.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const previous = previousButtons.find(({ box, expiresAt }) => (
    performance.now() < expiresAt && box.left <= event.x && event.x <= box.right && box.top <= event.y && event.y <= box.bottom
  ));
  if (button && previous && previous.key !== getControlKey(button)) {
    event.preventDefault();
    showResult("The rows moved just before you pressed, so nothing was done. Check the row and press again.", true);
  }
});

grid.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = event.submitter;
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true"; // `disabled` would drop the keyboard focus
  try {
    const messages = await postAction(event.target, getControlKey(button));
    showResult(messages.map(({ text }) => text).join(" "), messages.some(({ level }) => !["success", "info"].includes(level)));
    if (messages.some(({ level }) => level === "error")) {
      submissionIds.delete(getControlKey(button));
      button.ariaDisabled = null;
    }
  } catch (error) {
    showResult(`“${button.ariaLabel}” was not confirmed: ${describeError(error)}. Check whether it took effect.`, true);
    button.ariaDisabled = null;
  }
});

pollPanels();

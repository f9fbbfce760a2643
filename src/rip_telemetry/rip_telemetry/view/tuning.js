// A controller's parameters, and switching policy. It uses page.js's link and requests.
"use strict";

const SWITCH_MS = 95000; // longer than the server waits

// ---- Parameters: a row is the user's while they change it, and the controller's after ----

const unsentValues = new Map(); // by name

function followParameters(sliders) {
  const box = find("#parameters");
  if (!box) return;
  if (String([...box.children].map((row) => row.name)) !== String(sliders.map((s) => s.name))) {
    box.replaceChildren(...sliders.map(({ name }) => parameterRow(name)));
  }
  sliders.forEach(({ name, value, low, high, step, default: first }, at) => {
    const row = box.children[at];
    const isUsers = row.isHeld || performance.now() - row.touchedMs < TARGET_HOLD_MS;
    if (isUsers || inFlight.has(`Setting ${name}`)) return;
    const [label, range, number] = row.children;
    change(label, { title: `${name}: ${first} in the file` });
    change(range, { min: low, max: high, step, value });
    if (!row.isTyping && number.valueAsNumber !== value) number.value = value;
  });
}

function parameterRow(name) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const range = make("input", { type: "range", ariaLabel: name });
  const number = make("input", { type: "number", step: "any", ariaLabel: `Value of ${name}` });
  const row = make("div", { className: "parameter", name, touchedMs: -Infinity });
  row.append(make("span", { textContent: name }), range, number);
  range.onpointerdown = () => (row.isHeld = true);
  range.onpointerup = range.onpointercancel = () => (row.isHeld = false);
  range.oninput = () => {
    row.touchedMs = performance.now();
    number.value = range.value;
  };
  number.oninput = () => (row.isTyping = true);
  number.onblur = () => (row.isTyping = false);
  row.onchange = (event) => sendParameter(row, event.target.valueAsNumber);
  return row;
}

async function sendParameter(row, value) {
  const { name } = row;
  const title = `Setting ${name}`;
  row.isTyping = false;
  if (!Number.isFinite(value) || !mayAsk()) return;
  unsentValues.set(name, dated("set_parameter", { name, value }));
  // One at a time, so that the last value is the last to arrive.
  while (unsentValues.has(name) && mayAsk() && !inFlight.has(title)) {
    const request = unsentValues.get(name);
    unsentValues.delete(name);
    await ask(title, request);
    row.touchedMs = performance.now();
  }
}

// ---- Switching ----

async function switchPolicy() {
  const field = find("#policy");
  const policy = field.value.trim();
  if (!policy) return field.focus();
  if (!mayAsk() || inFlight.has("Switch")) return;
  field.blur(); // space is Stop again
  document.body.classList.add("switching");
  await ask("Switch", dated("switch_policy", { policy }), SWITCH_MS);
  document.body.classList.remove("switching");
}

addEventListener("click", (event) => {
  if (event.target.closest("#switch:not([aria-disabled=true])")) switchPolicy();
});
addEventListener("keydown", (event) => {
  if (event.target.id === "policy" && event.key === "Enter" && !event.repeat) switchPolicy();
});
addEventListener("focusin", async (event) => {
  if (event.target.id !== "policy" || !mayAsk()) return;
  const { success, message } = await post(dated("list_policies"), AbortSignal.timeout(REPLY_MS));
  const names = success ? message.split("\n").filter(Boolean) : [];
  find("#policies")?.replaceChildren(...names.map((name) => new Option(name, name)));
});

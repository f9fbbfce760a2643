// The browser's half of the controls. Requests are posted, and never go through NiceGUI's socket,
// which delivers a click late or loses it when the link stalls.
"use strict";

const WATCHDOG_MS = 2500;
const REPLY_MS = 6000;
const DOUBLE_PRESS_MS = 700;
const TARGET_HOLD_MS = 1500; // until ticks can show that the target has begun to move
// A browser has six connections to a server, so at most five tries may be waiting.
const STOP = { retryMs: 700, replyMs: 3000, failedMs: 1500 };

const find = (selector) => document.querySelector(selector);

/** Writing even the same value again would make the browser paint. */
function change(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (element[name] !== String(value)) element[name] = value;
  }
}

// ---- The link to the server ----

let link = null; // what the latest frame said, and when it came
let watchdog;

/** The server calls this for each frame, and sends the next when this one is painted. */
function nextFrame(frame) {
  link = { ...frame, heardMs: performance.now() };
  if (document.hidden) return reportVisibility(); // the server has not heard yet
  restartWatchdog();
  cover(false);
  document.body.classList.toggle("paused", false);
  followTarget(frame.targetDeg);
  followParameters(frame.sliders);
  return new Promise(requestAnimationFrame);
}

/** A frozen server or link keeps the connection open. */
function restartWatchdog() {
  clearTimeout(watchdog);
  if (document.hidden) return;
  watchdog = setTimeout(() => {
    cover(true);
    reportVisibility(); // in case the link lost the last report
  }, WATCHDOG_MS);
}

/** The server sends a hidden tab nothing. */
function reportVisibility() {
  if (document.hidden) document.body.classList.add("paused");
  restartWatchdog();
  emitEvent("visibility", !document.hidden);
}

document.addEventListener("visibilitychange", () => link && reportVisibility());

function cover(isLost) {
  document.body.classList.toggle("unanswered", isLost);
  if (isLost) find("#faults")?.hidePopover();
}

const isCovered = () =>
  document.body.classList.contains("unanswered") || find("#popup").ariaHidden === "false";

/** Dated on the server's clock. A frame is sent before it comes, so the date is never too late. */
function dated(action, fields) {
  const asked_s = link.clockS + (performance.now() - link.heardMs) / 1000;
  return { action, namespace: link.namespace, asked_s, ...fields };
}

async function post(request, signal) {
  try {
    const headers = { "Content-Type": "application/json" };
    const body = JSON.stringify(request);
    return await (await fetch("request", { method: "POST", headers, body, signal })).json();
  } catch {
    return { success: false, message: "The page's server did not answer." };
  }
}

// ---- Stop: repeated until the stack confirms it, and kept over a reload ----

let stopping = null;

function stop(namespace) {
  if (stopping) return;
  for (const request of inFlight.values()) request.abort(); // frees their connections
  sessionStorage.unconfirmedStop = namespace;
  const attempt = async () => {
    const request = { action: "stop", namespace, asked_s: 0 };
    const reply = await post(request, AbortSignal.timeout(STOP.replyMs));
    if (stopping !== timers) return;
    if (reply.success) endStopping();
    else find("#stop-failed .reason").textContent = reply.message;
  };
  const timers = (stopping = [
    setInterval(attempt, STOP.retryMs),
    setTimeout(() => (find("#stop-failed").hidden = false), STOP.failedMs),
  ]);
  find("#stop-failed .reason").textContent = "There is no answer yet.";
  document.body.classList.add("stopping");
  attempt();
}

function endStopping() {
  stopping?.forEach(clearTimeout);
  stopping = null;
  sessionStorage.removeItem("unconfirmedStop");
  document.body.classList.remove("stopping");
  find("#stop-failed").hidden = true;
}

const pressStop = () => stop(link?.namespace ?? find("meta[name=namespace]").content);

addEventListener("DOMContentLoaded", () => {
  if (sessionStorage.unconfirmedStop) stop(sessionStorage.unconfirmedStop);
});

// ---- Every other request: sent once ----

const inFlight = new Map(); // by title
const doneMs = new Map();
let dismissNotice;
const mayAsk = () => link && !stopping && !isCovered();

async function ask(title, request, replyMs = REPLY_MS) {
  const cancel = new AbortController();
  inFlight.set(title, cancel);
  const signal = AbortSignal.any([cancel.signal, AbortSignal.timeout(replyMs)]);
  const { success, message } = await post(request, signal);
  inFlight.delete(title);
  if (success) doneMs.set(title, performance.now());
  if (cancel.signal.aborted || !message) return;
  const notice = success
    ? { message, timeout: 1500 }
    : { message: `${title} failed. ${message}`, type: "negative", timeout: 8000 };
  dismissNotice?.(); // an old failure must not stand beside a later success
  dismissNotice = Quasar.Notify.create({ ...notice, position: "bottom-right", group: false });
}

function press(button, clicks) {
  const { action, title } = button.dataset;
  const isDouble = clicks > 1 || performance.now() - doneMs.get(title) < DOUBLE_PRESS_MS;
  if (!mayAsk() || inFlight.has(title) || (isDouble && action !== "plant/push")) return;
  ask(title, dated(action, action === "plant/inject_fault" ? { fault: title } : {}));
}

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if (button.matches(".stop")) pressStop();
  else if (button.matches("#stop-failed button")) endStopping();
  else if (button.ariaDisabled === "true") event.preventDefault();
  else if (button.dataset.action) press(button, event.detail);
  if (button.role === "menuitem") find("#faults").hidePopover();
});

// ---- Arm target: the handle is the user's while they move it, and the controller's after ----

const target = { isHeld: false, touchedMs: -Infinity, unsent: null };
const isSlider = (event) => event.target.id === "arm-target";
const showTarget = () => change(find(".degrees"), { textContent: `${find("#arm-target").value}°` });

function followTarget(degrees) {
  const slider = find("#arm-target");
  const isUsers = target.isHeld || performance.now() - target.touchedMs < TARGET_HOLD_MS;
  if (!slider || degrees === null || isUsers || inFlight.has("Arm target")) return;
  change(slider, { value: degrees });
  showTarget();
}

addEventListener("pointerdown", (event) => (target.isHeld = isSlider(event)));
for (const kind of ["pointerup", "pointercancel"]) {
  addEventListener(kind, () => (target.isHeld = false));
}
addEventListener("input", (event) => {
  if (!isSlider(event)) return;
  target.touchedMs = performance.now();
  showTarget();
});
addEventListener("change", async (event) => {
  if (!isSlider(event) || !mayAsk()) return;
  target.unsent = dated("arm_target", { angle_deg: event.target.valueAsNumber });
  // One at a time, so that the last value is the last to arrive.
  while (target.unsent && mayAsk() && !inFlight.has("Arm target")) {
    const request = target.unsent;
    target.unsent = null;
    await ask("Arm target", request);
    target.touchedMs = performance.now();
  }
});

// ---- The 3D view: NiceGUI would render it at a fixed rate, even when nothing has moved ----

function renderOnlyChanges({ renderer }) {
  const { render, setSize } = renderer;
  let drawn;
  renderer.setSize = (...size) => {
    drawn = null; // it clears the canvas
    setSize.apply(renderer, size);
  };
  renderer.render = (scene, camera) => {
    const parts = [camera];
    scene.traverse((part) => parts.push(part));
    const numbers = parts.flatMap((p) => [...p.position, ...p.quaternion, ...(p.material?.color ?? [])]);
    // The camera's controls leave rounding errors at each turn.
    if (drawn?.length === numbers.length && numbers.every((n, at) => Math.abs(n - drawn[at]) < 1e-6)) return;
    drawn = numbers;
    render.call(renderer, scene, camera);
  };
}

// ---- Touch: the first pixels of a scroll, before the browser claims it, would tip the 3D view ----

let touchDown;
addEventListener("pointerdown", (event) => event.isPrimary && (touchDown = event));
addEventListener(
  "pointermove",
  (event) => {
    if (event.pointerType !== "touch" || !event.isPrimary || !touchDown) return;
    if (Math.abs(event.y - touchDown.y) > Math.abs(event.x - touchDown.x)) event.stopPropagation();
  },
  true,
);

// ---- Keys ----

function moveInMenu(event) {
  const menu = find("#faults");
  const isOpen = menu?.matches(":popover-open");
  if (!isOpen && !event.target.matches("[popovertarget]:not([aria-disabled=true])")) return;
  if (isOpen && ["Tab", "ArrowLeft"].includes(event.key)) return menu.hidePopover();
  const items = [...menu.children];
  const at = items.indexOf(event.target);
  const next = { ArrowDown: at + 1, ArrowUp: Math.max(at, 0) - 1, Home: 0, End: -1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  if (!isOpen) menu.showPopover();
  items.at(next % items.length).focus();
}

// Taken before any control sees them: space would press the button last clicked, such as Swing up.
for (const kind of ["keydown", "keyup"]) {
  const onKey = (event) => {
    const isInPath = event.target.id === "policy" && /\S$/.test(event.target.value);
    if (event.key === " " && isInPath) return; // one space may be part of a file's name
    // A held Enter would press its button again as soon as that is enabled.
    if (event.key === " " || (event.key === "Enter" && event.repeat)) event.preventDefault();
    if (kind === "keyup") return;
    if (![" ", "Escape"].includes(event.key)) moveInMenu(event);
    else if (!event.repeat) pressStop();
  };
  addEventListener(kind, onKey, true);
}

// Submits forms in place, and carries out the orders of the page's stream. All markup comes from the server.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
root.dataset.theme = localStorage.getItem("theme") ?? "";

function showLocalTimes(within) {
  for (const time of all("time", within)) {
    const date = new Date(time.dateTime);
    const isToday = date.toDateString() === new Date().toDateString();
    time.title = date.toLocaleString();
    time.textContent = date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "medium" });
  }
}

/** A list that was scrolled to its end stays there. */
function keepingTheEnd(change) {
  const following = all("[data-follow]").filter((list) => list.scrollHeight - list.scrollTop - list.clientHeight < 80);
  change();
  for (const list of following) list.scrollTop = list.scrollHeight;
}

// Each part's markup as it last came. One that is the same is left alone, and so is a selection in it.
const lastMarkup = new WeakMap();
// Replacing a button between its press and its release would lose the click.
let press;

function takeParts(page, selector) {
  const { id: focused, href } = document.activeElement ?? {};
  const opened = all("details[open][id]").map((details) => details.id);
  keepingTheEnd(() => {
    for (const part of all(selector)) {
      const markup = page.getElementById(part.id)?.innerHTML;
      if (markup === undefined || markup === lastMarkup.get(part)) continue;
      lastMarkup.set(part, markup);
      part.innerHTML = markup;
      showLocalTimes(part);
    }
    for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  });
  if (document.activeElement !== document.body) return;
  (document.getElementById(focused) ?? all("[data-live] a").find((link) => link.href === href))?.focus({ preventScroll: true });
}

const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const isSamePage = (url) => new URL(url).href === location.href.split("#")[0];

let isRefreshWaiting = false;

async function refresh() {
  isRefreshWaiting = false;
  const response = await fetch(location.href);
  if (response.redirected) return location.assign(response.url);
  const page = await parse(response);
  await press?.promise;
  if (response.ok) takeParts(page, "[data-live]");
}

let isPaused = false;

async function obey({ do: verb, id, html }) {
  if (verb === "refresh") return refresh();
  const target = document.getElementById(id);
  // A list under the pointer holds still, so that a row can be clicked.
  if (isPaused || (target.dataset.most && press)) return;
  keepingTheEnd(() => {
    if (verb === "fill") target.innerHTML = html;
    else target.insertAdjacentHTML(verb === "append" ? "beforeend" : "afterbegin", html);
  });
  while (target.children.length > Number(target.dataset.most ?? Infinity)) target.lastElementChild.remove();
}

// Orders and the results of forms are applied one at a time, in the order in which they came.
let queue = Promise.resolve();
const inTurn = (work) => (queue = queue.then(work).catch(() => {}));
let stream;

/** One refresh that has yet to begin stands for any number, so a slow connection builds up no backlog. */
function receive(order) {
  if (order.do === "refresh" && isRefreshWaiting) return;
  isRefreshWaiting ||= order.do === "refresh";
  inTurn(() => obey(order));
}

/** A browser has six connections to a server, so a hidden tab gives its own up. */
function listen() {
  const path = document.querySelector("[data-stream]")?.dataset.stream;
  stream?.close();
  if (!path || document.hidden) return;
  const offline = document.getElementById("offline");
  stream = new EventSource(path);
  stream.addEventListener("open", () => (offline.hidden = true));
  stream.addEventListener("message", ({ data }) => JSON.parse(data).forEach(receive));
  stream.addEventListener("error", () => {
    offline.hidden = false;
    receive({ do: "refresh" });
    if (stream.readyState === EventSource.CLOSED) setTimeout(listen, 3000);
  });
}

/** Beside the form, or at the top for one that a refresh would replace. */
function showProblem(form, text) {
  const problem = Object.assign(document.createElement("p"), { className: "problem of-form", role: "alert", textContent: text });
  if (form.isConnected && !form.closest("[data-live]")) return form.before(problem);
  problem.classList.add("toast");
  document.body.append(problem);
  setTimeout(() => problem.remove(), 8000);
}

async function submit(form, submitter) {
  const sent = new FormData(form, submitter);
  // A vote or a reaction must not cost a draft elsewhere on the page.
  const staysHere = form.closest("[data-live]") && new URL(sent.get("next") ?? "/", location).pathname === location.pathname && !submitter?.dataset.confirm;
  const response = await fetch(form.getAttribute("action"), { method: "POST", body: sent });
  if (response.ok && staysHere) return inTurn(refresh);
  if (response.redirected && !isSamePage(response.url)) return location.assign(response.url);
  const page = await parse(response);
  if (!response.ok) return showProblem(form, page.querySelector(".problem")?.textContent ?? response.statusText);
  if (!form.closest("[data-keep]")) clear(form, sent);
  form.closest("details:not([id])")?.removeAttribute("open");
  await inTurn(() => takeParts(page, "[data-live], [data-after-submit]"));
  // That page may be older than a refresh that came before it.
  if (stream) receive({ do: "refresh" });
  for (const list of all("[data-follow]")) list.scrollTop = list.scrollHeight;
}

/** Keeps what was typed while the form was on its way. */
function clear(form, sent) {
  const later = all("[data-enter]", form).map((field) => [field, field.value.replace(sent.get(field.name), "")]);
  form.reset();
  for (const [field, text] of later) field.value = text;
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm))) return;
  for (const problem of all(".of-form")) problem.remove();
  form.ariaBusy = "true";
  await submit(form, submitter).catch(() => showProblem(form, "The server could not be reached."));
  form.ariaBusy = null;
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[data-enter]")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit]")) target.form.requestSubmit();
  target.closest(".attach")?.classList.toggle("chosen", target.files.length > 0);
});

document.addEventListener("reset", ({ target }) => target.querySelector(".chosen")?.classList.remove("chosen"));

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-pause]")) {
    isPaused = !isPaused;
    Object.assign(target, { ariaPressed: String(isPaused), textContent: isPaused ? "Resume" : "Pause" });
  } else if (target.matches("[data-theme-switch]")) {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
  }
});

document.addEventListener("pointerdown", () => (press ??= Promise.withResolvers()));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, async () => {
    await pause(0);
    press?.resolve();
    press = undefined;
  });
}
document.addEventListener("visibilitychange", listen);

document.addEventListener("DOMContentLoaded", () => {
  for (const part of all("[data-live]")) lastMarkup.set(part, part.innerHTML);
  showLocalTimes(document);
  for (const list of all("[data-follow]")) list.scrollTop = list.scrollHeight;
  for (const current of all("nav [aria-current]")) current.scrollIntoView({ block: "nearest", inline: "center" });
  listen();
});

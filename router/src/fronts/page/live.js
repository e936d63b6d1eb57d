"use strict";
// Keeps the page live, signs in, and rolls back. Texts and labels only ever become text nodes.
const REFRESH_MS = 2000;
const PATIENCE_MS = 30000;
const byId = (id) => document.getElementById(id);
const percent = (share, digits) => `${(100 * share).toFixed(digits)}%`;

// The token stays in this tab, and is no cookie, so no other page can make the browser send it.
let token = sessionStorage.getItem("token");
let refreshes = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function call(path, options, bearer = token) {
  const headers = bearer ? { authorization: `Bearer ${bearer}` } : {};
  return fetch(path, { ...options, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
}

async function post(path, body) {
  const classifier = byId("page").dataset.classifier;
  const sent = call(path, { method: "POST", body: JSON.stringify({ classifier, ...body }) });
  const reply = await sent.catch(() => Promise.reject(new Error("the router does not answer")));
  const said = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(said.error ?? `the router answers ${reply.status}`);
  return said;
}

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(event, target);
  });
}

async function fetchPage(bearer) {
  const reply = await call(location.pathname + location.search, {}, bearer);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("page");
  if (!page) throw new Error(`it answers ${reply.status}`);
  return page;
}

function show(page) {
  const focused = document.activeElement;
  if (page.dataset.shape !== byId("page").dataset.shape) {
    byId("page").replaceWith(page);
    document.dispatchEvent(new Event("newpage"));
  } else {
    const selection = getSelection();
    for (const part of page.querySelectorAll("[data-live]")) {
      const old = byId(part.id);
      const isBeingCopied = old && !selection.isCollapsed && old.contains(selection.anchorNode);
      if (!old || isBeingCopied || old.innerHTML === part.innerHTML) continue;
      const scrolled = old.scrollTop;
      old.replaceChildren(...part.childNodes);
      old.scrollTop = scrolled;
    }
  }
  if (focused && !focused.isConnected) byId(focused.id)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("refreshed"));
}

async function refresh() {
  const [away, turn] = [byId("away"), ++refreshes];
  try {
    const page = await fetchPage(token);
    if (turn !== refreshes) return;
    away.hidden = true;
    show(page);
  } catch {
    if (turn !== refreshes || !away.hidden) return;
    const since = new Date().toLocaleTimeString();
    away.textContent = `The router has not answered since ${since}, so these figures are old. The page keeps trying.`;
    away.hidden = false;
  }
}

async function stayLive() {
  if (!document.hidden) await refresh();
  setTimeout(stayLive, REFRESH_MS);
}

on("submit", "#sign-in", async (event) => {
  event.preventDefault();
  const [given, note] = [byId("token").value.trim(), byId("sign-in-note")];
  const refusal = byId("heading") ? "That is not the operator's token." : "That is no token of this router.";
  if (!/^[!-~]+$/.test(given)) return (note.textContent = refusal);
  const page = await fetchPage(given).catch(() => null);
  if (!page) return (note.textContent = "The router does not answer.");
  const opensMore = "operator" in page.dataset || (!byId("heading") && page.querySelector("#heading"));
  if (!opensMore) return (note.textContent = refusal);
  const wasAtReview = byId("review") !== null;
  sessionStorage.setItem("token", (token = given));
  refreshes += 1;
  show(page);
  if (wasAtReview) byId("queue")?.focus();
});

on("click", "#sign-out", () => {
  sessionStorage.removeItem("token");
  location.reload();
});

on("click", "[data-focus]", (event, link) => {
  event.preventDefault();
  const target = byId(link.hash.slice(1));
  target.focus({ preventScroll: true });
  target.closest("section").scrollIntoView({ block: "nearest" });
});

async function change(body, done) {
  const note = byId("action-note");
  try {
    const { uncertified } = await post("rollback", body);
    note.textContent = uncertified ? `${done} That cascade is not certified: ${uncertified}.` : done;
  } catch (error) {
    note.textContent = `That failed: ${error.message}.`;
  }
  refresh();
}

on("click", "#roll-back", (_, button) => {
  byId("confirm").dataset.version = button.dataset.version;
  byId("confirm").showModal();
});
on("click", "#keep", () => byId("confirm").close());
on("click", "#confirmed", () => {
  byId("confirm").close();
  change({ version: byId("confirm").dataset.version }, "Rolled back.");
});
on("click", "#lift", () => change({ lift: true }, "It may learn again."));

setTimeout(stayLive, token ? 0 : REFRESH_MS);

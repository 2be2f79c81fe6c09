// The address says what the page should show. This keeps the page up with it, and with the server.

import { find, pending, update } from "./parts.js";

const dueAt = new Map();
let isBehind = false;
let quietUntil = 0;

async function catchUp() {
  [isBehind, find("main").ariaBusy] = [true, "true"];
  if (await update("main", location.href)) isBehind = false;
}

// Links and controls date from the page as it was last shown. So only their own change is made to
// the address, and an earlier one whose reply is still on its way holds too.
function change(from, to) {
  const url = new URL(location);
  url.hash = "";
  for (const name of new Set([...from.keys(), ...to.keys()])) {
    if (String(from.getAll(name)) === String(to.getAll(name))) continue;
    url.searchParams.delete(name);
    for (const value of to.getAll(name)) url.searchParams.append(name, value);
  }
  if (url.href === location.href) return;
  history.pushState(null, "", url);
  catchUp();
}

const shown = () => new URLSearchParams(find("main").dataset.query);

function apply(form, names) {
  const given = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  const now = new URLSearchParams(location.search);
  const own = (query, also) => new URLSearchParams([...query].filter(([name]) => [...names, ...also].includes(name)));
  change(own(now, ["page", "cursor"]), own(given, []));
}

// Parts are polled, since a browser has only six connections to a host for all its tabs.
async function refresh({ id, dataset: { live, seconds, ended } }) {
  const began = performance.now();
  dueAt.set(id, Infinity);
  const worked = await update(id, live || location.href);
  // A part that is slow to make is asked for less often, to leave the processor to the runs.
  const pause = worked ? Math.min(10 * (performance.now() - began), 60_000) : 0;
  dueAt.set(id, performance.now() + Math.max(1000 * seconds, pause));
  if (worked && document.getElementById(id).dataset.ended !== ended) catchUp();
}

setInterval(() => {
  if (document.hidden || pending.has("main") || performance.now() < quietUntil) return;
  if (isBehind) return catchUp();
  for (const part of document.querySelectorAll("[data-live]")) {
    if (!dueAt.has(part.id)) dueAt.set(part.id, performance.now() + 1000 * part.dataset.seconds - 500);
    if (dueAt.get(part.id) <= performance.now()) refresh(part);
  }
}, 500);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  change(shown(), new URLSearchParams(link.search));
  if ("toTop" in link.dataset) link.closest("section").scrollIntoView();
});
document.addEventListener("change", ({ target: { form, name } }) => {
  if (form?.matches("[data-in-place]")) apply(form, [name]);
});
document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-in-place]")) return;
  event.preventDefault();
  apply(event.target, [...event.target.querySelectorAll("input:not([type=hidden], [type=checkbox])")].map(({ name }) => name));
});
// A poll that found the sweep deleted would reload this page, in place of going where the form leads.
addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  quietUntil = performance.now() + 15_000;
  for (const request of pending.values()) request.abort();
});
addEventListener("popstate", () => location.search.slice(1) !== find("main").dataset.query && catchUp());
// A figure that failed to load while the server was away does not try again by itself.
document.addEventListener("updated", () => {
  for (const image of document.images) if (image.complete && !image.naturalWidth && isBehind) image.src += "";
});

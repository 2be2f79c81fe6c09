// Links and forms work without this. It asks the server for the same pages, to show them in place.

import { morph } from "./morph.js";

const find = (selector) => document.querySelector(selector);
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));
const latest = new Map();
const followed = new Set();

// Renders the element with this id again. A later request for it, or for the page, overrules this.
async function update(id, url, options = {}) {
  for (const [other, request] of latest) if (other === id || id === "main") request.abort();
  const request = new AbortController();
  latest.set(id, request);
  try {
    const reply = await fetch(url, {
      headers: { Accept: "text/html" },
      signal: request.signal,
      ...options,
    });
    if (reply.status >= 502) throw new Error(reply.statusText);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.getElementById(id);
    // The sweep was deleted, or the token revoked. The whole page says which.
    if (!options.body && (reply.redirected || !fresh)) return location.reload();
    morph(document.getElementById(id), fresh ?? refusal(id, page));
    find("#offline").hidden = true;
    followLiveParts();
  } catch {
    if (!request.signal.aborted) find("#offline").hidden = false;
  } finally {
    if (latest.get(id) === request) latest.delete(id);
  }
}

// A form that was refused unread must keep its text, so the error page goes beside it.
function refusal(id, page) {
  const holder = document.getElementById(id).cloneNode();
  const reason = page.querySelector("main p:last-of-type");
  reason.className = "notice bad";
  holder.append(reason);
  return holder;
}

// Live parts are polled, since a browser has only six connections to a host for all its tabs.
async function follow(id) {
  const part = () => document.getElementById(id);
  followed.add(id);
  for (let took = 0; part()?.dataset.seconds; ) {
    // A part that is slow to make is asked for less often, to leave the processor to the runs.
    await sleep(Math.max(part().dataset.seconds, 10 * took));
    if (document.hidden || latest.has("main") || !part()?.dataset.seconds) continue;
    const began = performance.now();
    await update(id, part().dataset.live || location.href);
    took = Math.min((performance.now() - began) / 1000, 6);
    if (!part().dataset.seconds) await update("main", location.href);
  }
  followed.delete(id);
}

function followLiveParts() {
  for (const { id } of document.querySelectorAll("[data-live]")) if (!followed.has(id)) follow(id);
}

async function visit(url) {
  history.pushState(null, "", url);
  find("main").ariaBusy = "true";
  await update("main", url);
  find("main").ariaBusy = latest.has("main") ? "true" : null;
}

function apply(form) {
  const given = [...new FormData(form)].filter(([, value]) => value.trim());
  const url = new URL(form.getAttribute("action"), location);
  url.search = new URLSearchParams(given);
  if (url.href !== location.href) visit(url);
}

function replan(form) {
  let pause;
  form.elements.spec.addEventListener("input", () => {
    clearTimeout(pause);
    const ask = () => update("plan", "/new", { method: "POST", body: new FormData(form) });
    pause = setTimeout(ask, 350);
  });
}

// Sent from here to show progress, and to keep the chosen file if an option turns out to be needed.
function upload(form) {
  const [alert, progress, button] = ["[role=alert]", "progress", "button"].map((selector) =>
    form.querySelector(selector),
  );
  const request = new XMLHttpRequest();
  request.open("POST", form.getAttribute("action"));
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => {
    // With no value, the bar keeps moving while the server reads the file.
    if (loaded < total) progress.value = loaded / total;
    else progress.removeAttribute("value");
  };
  request.onloadend = () => {
    [progress.hidden, button.disabled] = [true, false];
    if (request.status === 201) return location.assign(form.dataset.then + request.response.id);
    alert.textContent = request.response?.detail ?? "The upload was cut off. Check its size, and try again.";
    alert.hidden = false;
    const field = form.elements[request.response?.field] ?? button;
    field.closest("details")?.setAttribute("open", "");
    field.focus();
  };
  [alert.hidden, progress.hidden, button.disabled] = [true, false, true];
  request.send(new FormData(form));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(link.href);
});
document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-in-place]")) apply(target.form);
});
document.addEventListener("submit", (event) => {
  if (!event.target.matches("#upload, [data-in-place]")) return;
  event.preventDefault();
  (event.target.matches("#upload") ? upload : apply)(event.target);
});
if (find("[data-in-place]")) addEventListener("popstate", () => update("main", location.href));

if (find("#editor")) replan(find("#editor"));
if (matchMedia("(max-width: 56rem)").matches) find(".controls")?.removeAttribute("open");
followLiveParts();

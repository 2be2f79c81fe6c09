// Asks the server for a page again, and has Idiomorph change one part of this page into the new one.

export const find = (selector) => document.querySelector(selector);
export const pending = new Map();
export const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

// What is open, and what is ticked for later, is the reader's choice and not the server's.
const isReadersOwn = (name, node) => name === "open" || (name === "checked" && node.matches("[data-own]"));

// Returns whether it worked. A later request for the same part, or for the whole page, overrules it.
export async function update(id, url, options = {}) {
  for (const [other, request] of pending) if (other === id || id === "main") request.abort();
  const request = new AbortController();
  pending.set(id, request);
  try {
    const signal = AbortSignal.any([request.signal, AbortSignal.timeout(120_000)]);
    const reply = await fetch(url, { headers: { Accept: "text/html" }, signal, ...options });
    if (reply.status >= 502) throw new Error(reply.statusText);
    const page = parsed(await reply.text());
    // The sweep was deleted, or the sign-in has ended. The whole page says which.
    if (reply.redirected || !(options.body || page.getElementById(id))) return location.reload();
    const callbacks = { beforeAttributeUpdated: (name, node) => !isReadersOwn(name, node) };
    const part = document.getElementById(id);
    const ignoreActiveValue = document.activeElement.matches("input:not([type=checkbox])");
    if (page.getElementById(id)) Idiomorph.morph(part, page.getElementById(id), { callbacks, ignoreActiveValue });
    else part.replaceChildren(page.querySelector("main p:last-of-type")); // A form was refused unread.
    find("#offline").hidden = true;
    document.dispatchEvent(new Event("updated"));
    return true;
  } catch {
    if (!request.signal.aborted) find("#offline").hidden = false;
  } finally {
    if (pending.get(id) === request) pending.delete(id);
  }
}

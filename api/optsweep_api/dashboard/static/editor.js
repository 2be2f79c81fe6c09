// The spec's editor: line numbers, the faulty line, a plan that follows the text, and a draft.

import { find, update } from "./parts.js";

// "New sweep" opens the latest draft. A preset or a copy opens the draft that began from it.
const LATEST = "optsweep.draft";
const STARTED = "optsweep.started";

function forget(text) {
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(LATEST) && localStorage.getItem(key) === text) localStorage.removeItem(key);
  }
}

function edit(form) {
  const [spec, lines, own] = [form.elements.spec, find("#lines"), LATEST + location.search];
  let pause;

  function number() {
    const faulty = find("#plan").ariaBusy ? 0 : Number(find("#fault")?.dataset.line);
    const items = spec.value.split("\n").slice(0, 5000).map((_, index) => {
      const item = document.createElement("li");
      [item.textContent, item.className] = [index + 1, index + 1 === faulty ? "faulty" : ""];
      return item;
    });
    lines.replaceChildren(...items);
    lines.scrollTop = spec.scrollTop;
  }

  function replan(delay) {
    clearTimeout(pause);
    find("#plan").ariaBusy = "true";
    number();
    const asked = (pause = setTimeout(async () => {
      const text = spec.value;
      const worked = await update("plan", "/new", { method: "POST", body: new FormData(form) });
      if (pause === asked && !worked) return replan(1500);
      if (text !== spec.value) find("#plan").ariaBusy = "true";
      number();
    }, delay));
  }

  function keepDraft() {
    for (const key of [own, LATEST]) localStorage.setItem(key, spec.value);
    find("#draft").hidden = false;
  }

  spec.addEventListener("input", () => {
    replan(350);
    keepDraft();
  });
  spec.addEventListener("scroll", () => (lines.scrollTop = spec.scrollTop));
  form.addEventListener("submit", () => sessionStorage.setItem(STARTED, spec.value));
  find("#draft button").addEventListener("click", () => {
    forget(spec.value);
    location.assign(location.href);
  });

  if (spec.value !== spec.defaultValue) keepDraft(); // It was typed before this script arrived.
  const draft = localStorage.getItem(own);
  if (draft !== null && !("posted" in form.dataset)) [spec.value, find("#draft").hidden] = [draft, false];
  if (spec.value !== spec.defaultValue) replan(0);
  number();
}

// A draft is done with once the sweep that it started is on the screen.
if (find("#status") && sessionStorage.getItem(STARTED)) forget(sessionStorage.getItem(STARTED));
sessionStorage.removeItem(STARTED);
if (find("#editor")) edit(find("#editor"));

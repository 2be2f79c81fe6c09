// Sends a file from here, to preview it, to show progress, and to keep it if an option is needed.

import { find, parsed } from "./parts.js";

// The preview of a large text file needs only its beginning.
const PLAIN_TEXT = /\.(csv|tsv|txt|data?|arff)$/i;
const PREVIEWED_BYTES = 2 ** 24;

// A refusal, with the form's own labels in place of the options' names.
function refuse(form, problem) {
  const alert = form.querySelector("[role=alert]");
  const label = (name) => form.elements[name]?.labels?.[0]?.textContent;
  const worded = (all, name, value) => (label(name) ? `“${label(name)}”${value ? ` as ${value}` : ""}` : all);
  const text = [problem.cause, problem.fix].filter(Boolean).join(". ").replace(/`(\w+)(?:=([^`]*))?`/g, worded);
  alert.textContent = `${label(problem.field) ? `${label(problem.field)}: ` : ""}${text}.`;
  alert.hidden = false;
  const field = form.elements[problem.field] ?? form.elements.file;
  field.closest("details")?.setAttribute("open", "");
  (field.closest(".field") ?? field).after(alert);
  field.focus({ preventScroll: true });
  alert.scrollIntoView({ block: "center" });
}

// A browser refuses to read a file that has changed since it was chosen.
async function explainFailure(form) {
  const isUnchanged = await form.elements.file.files[0].slice(0, 1).arrayBuffer().catch(() => false);
  if (isUnchanged) return refuse(form, { cause: "The upload was cut off", fix: "Check its size, and try again" });
  form.elements.file.value = "";
  refuse(form, { field: "file", cause: "it has changed since it was chosen", fix: "Choose the file again" });
}

function send(form, url, body, done) {
  const [progress, button] = [form.querySelector("progress"), form.querySelector("button")];
  const request = new XMLHttpRequest();
  request.open("POST", url);
  request.upload.onprogress = ({ loaded, total }) => {
    // With no value, the bar keeps moving while the server reads the file.
    if (loaded < total) progress.value = loaded / total;
    else progress.removeAttribute("value");
  };
  request.onloadend = () => ([progress.hidden, button.disabled] = [true, false]);
  request.onerror = () => explainFailure(form);
  request.onload = () => {
    if (request.status < 300) return done(request.responseText);
    const isOurs = request.getResponseHeader("Content-Type")?.includes("problem+json");
    refuse(form, isOurs ? JSON.parse(request.responseText) : { cause: `The server answered ${request.status}` });
  };
  [form.querySelector("[role=alert]").hidden, progress.hidden] = [true, false];
  request.send(body);
  return request;
}

function preview(form) {
  const [{ target, file }, body] = [form.elements, new FormData(form)];
  const [chosen] = file.files;
  find("#preview").hidden = true;
  if (!chosen) return null;
  if (PLAIN_TEXT.test(chosen.name) && chosen.size > PREVIEWED_BYTES) body.set("file", chosen.slice(0, PREVIEWED_BYTES));
  return send(form, form.dataset.preview, body, (html) => {
    const [fresh, earlier] = [parsed(html).querySelector("#preview"), target.value];
    target.replaceChildren(...fresh.querySelectorAll("option"));
    [target.disabled, target.value] = [false, earlier];
    if (target.selectedIndex < 0) target.selectedIndex = 0;
    find("#preview").replaceWith(fresh);
  });
}

let underWay = null;
document.addEventListener("change", ({ target: { form, name } }) => {
  if (!form?.dataset.preview || ["name", "target", "features", "exclude"].includes(name)) return;
  underWay?.abort();
  underWay = preview(form);
});
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.id !== "upload") return;
  event.preventDefault();
  underWay?.abort();
  const open = (json) => location.assign(form.dataset.then + JSON.parse(json).id);
  send(form, form.getAttribute("action"), new FormData(form), open);
  form.querySelector("button").disabled = true;
});

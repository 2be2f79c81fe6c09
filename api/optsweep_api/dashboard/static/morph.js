// Changes a part of the page into a newer rendering of it. Nodes are kept where they can be,
// so that focus, scrolling, an open dialog and a loaded figure all stay as they are.

export function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // What is open is the reader's choice, and not the server's.
  if (old.matches("details")) fresh.open = old.open;
  // Read before the fresh options are moved out of their list.
  const { value, checked } = fresh;

  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, place) => (olds[place] ? morph(olds[place], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());

  // Once a control has been used, its attributes no longer set what it shows.
  // A sweep that the reader has ticked is no part of the address, so the server cannot know it.
  if (old.matches("[form=together]")) return;
  if (old.matches("[type=checkbox]")) old.checked = checked;
  else if (old.matches("select, input:not(:focus)")) old.value = value;
}

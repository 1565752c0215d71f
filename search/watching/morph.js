// Makes an element's children equal to another's by changing as little as it can. The nodes that stay keep
// their focus, an open menu, a selection and a click that is under way.
"use strict";

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// The field `inUse` stays as the reader has it.
function morph(target, source, inUse) {
  const spare = new Map();
  for (const node of target.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const wanted = [...source.childNodes].map((fresh) => {
    const old = spare.get(keyOf(fresh))?.shift();
    if (old) renew(old, fresh, inUse);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // A node that is moved loses the focus, so the others move around the one that has it.
  let next = null;
  for (const node of wanted.reverse()) {
    const isInPlace = node.parentNode === target && node.nextSibling === next;
    if (!isInPlace && !node.contains(document.activeElement)) target.insertBefore(node, next);
    next = node;
  }
}

function renew(old, fresh, inUse) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const isField = old.matches("input, select");
  if (isField && old === inUse) return;
  const { value, checked } = fresh;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morph(old, fresh, inUse);
  if (isField && old.type === "checkbox") old.checked = checked;
  else if (isField && old.value !== value) old.value = value;
}

// morph makes an element like its fresh copy, and changes no more than it must, so that focus, selection and
// scrolling stay. Children with an id are matched by it. What is inside data-keep belongs to the visitor.
export function morph(element, fresh) {
  if (element.hasAttribute("data-keep") || element.isEqualNode(fresh)) return;
  for (const { name } of [...element.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") element.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }

  // Those that go are removed first, since moving the others past them would drop their focus.
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...element.children]) {
    if (child.id && !wanted.has(child.id)) child.remove();
  }
  let place = element.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = counterpart(place, child);
    if (!match) {
      element.insertBefore(child, place);
      continue;
    }
    place = removeBetween(place, match).nextSibling;
    if (match instanceof Element) morph(match, child);
    else if (match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
  }
  removeBetween(place, null);
}

function counterpart(from, child) {
  for (let node = from; node; node = node.nextSibling) {
    if (node.nodeName === child.nodeName && node.id === child.id) return node;
    if (!child.id) break;
  }
  return null;
}

function removeBetween(from, to) {
  while (from !== to) {
    const next = from.nextSibling;
    from.remove();
    from = next;
  }
  return to;
}

// The only way that the page makes elements. A string is always text.

const present = (children) => children.flat(Infinity).filter((c) => c || c === 0);

// el('a.chip', {href}, 'text') makes an element. Children that are false, null or '' are left out.
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const node = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name, value);
    else if (name === 'style') Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? '' : value);
  }
  if (classes.length) node.classList.add(...classes);
  node.append(...present(children));
  return node;
}

// paint gives a node these children. It touches only what differs, so that focus and selected text
// last. An element with the same attributes is kept, listeners and all: tell buttons apart by data-key.
export function paint(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement;
  const wanted = document.createDocumentFragment();
  wanted.append(...present(children));
  merge(node, wanted);
  if (focused && !focused.isConnected) {
    const twin = [...node.querySelectorAll('[data-key]')].find((n) => n.dataset.key === focused.dataset.key);
    (twin ?? node.closest('[tabindex]'))?.focus();
  }
}

function merge(node, wanted) {
  const children = [...wanted.childNodes];
  while (node.childNodes.length > children.length) node.lastChild.remove();
  children.forEach((child, i) => {
    const old = node.childNodes[i];
    if (!old) node.append(child);
    else if (alike(old, child)) merge(old, child);
    else old.replaceWith(child);
  });
}

function alike(a, b) {
  if (a.nodeName !== b.nodeName || a.nodeValue !== b.nodeValue) return false;
  return !a.attributes || (a.attributes.length === b.attributes.length &&
    [...a.attributes].every(({name, value}) => b.getAttribute(name) === value));
}

// Building elements. A string always becomes a text node, so nothing here can turn a user's text into markup.

const SVG = "http://www.w3.org/2000/svg";

/** An element from such as "a.button.quiet", its attributes and `on…` listeners if it has any, and its children. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = tag.startsWith("svg:") ? document.createElementNS(SVG, tag.slice(4)) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Replaces the children. The focus returns to the element with the same `data-key`. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...present(children));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return element;
}

/** As `fill`, but leaves the element alone if it has these children, so that they keep their focus and scrolling. */
export function place(element, ...children) {
  const wanted = present(children);
  const same = wanted.length === element.children.length && wanted.every((child, i) => child === element.children[i]);
  return same ? element : fill(element, wanted);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

let lastId = 0;

export function newId() {
  return `e${++lastId}`;
}

export function button(selector, label, onclick, attributes = {}) {
  return h(`button.button${selector}`, { type: "button", onclick, ...attributes }, label);
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

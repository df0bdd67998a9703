// Making and updating elements.
//
// A string becomes a text node and is never parsed, so no key or value can be markup. The page's
// Content-Security-Policy makes the browser refuse `innerHTML` and its kin altogether.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes
 *   A function is a handler such as `onclick`. `false`, `null` and `undefined` leave one out.
 */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {...(Child | Child[])} children */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children.flat());
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(element, attributes, children.flat());
}

/**
 * Makes `parent` show `children`, by changing the nodes that it has where it can, so that a live
 * view keeps its focus, selection and scroll position. Nodes are paired by `data-id`, or else in
 * order. Of the handlers, only `onclick` is carried over.
 * @param {Element} parent @param {...(Child | Child[])} children
 */
export function update(parent, ...children) {
  const wanted = children
    .flat()
    .flatMap((it) => (it ? [it instanceof Node ? it : new Text(it)] : []));
  const identity = (/** @type {Node} */ node) =>
    `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-id") : ""}`;
  const present = Map.groupBy([...parent.childNodes].reverse(), identity);
  const nodes = wanted.map((node) => adopt(present.get(identity(node))?.pop(), node));
  for (const unused of present.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node | undefined} old @param {Node} fresh */
function adopt(old, fresh) {
  if (!old || old === fresh) return fresh;
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    Reflect.set(old, "onclick", Reflect.get(fresh, "onclick"));
    update(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}

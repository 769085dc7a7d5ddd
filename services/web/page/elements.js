// Makes elements. Strings only ever become text nodes, so no name or value can become markup.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => HTMLElement} */
export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export function part(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

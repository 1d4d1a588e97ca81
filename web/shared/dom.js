// DOM utilities. They insert data as text nodes, never as HTML.

/**
 * Describes how to render one list item from an HTML template.
 * @template Item, Parts
 * @typedef {object} ItemRenderer
 * @property {string} templateId
 * @property {(item: Item) => string | number} getKey
 * @property {(parts: Parts, item: Item) => void} render
 */

/** @param {string} id */
export function getElement(id) {
  return getElementOfType(id, HTMLElement);
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function getElementOfType(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`no ${type.name} with id "${id}"`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {...(Node | string)} children Strings become text nodes.
 */
export function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * Returns `root` and its descendants, keyed by their `data-part` attributes.
 * @template Parts Declared by the caller, and not checked against index.html.
 * @param {Element} root
 * @returns {Parts}
 */
export function getParts(root) {
  /** @type {Record<string, Element>} */
  const parts = { root };
  for (const part of root.querySelectorAll("[data-part]")) {
    const name = /** @type {string} */ (part.getAttribute("data-part"));
    parts[name] = part;
  }
  return /** @type {Parts} */ (parts);
}

/**
 * @template Parts
 * @param {string} templateId
 * @returns {Parts}
 */
function instantiateTemplate(templateId) {
  const root = getElementOfType(templateId, HTMLTemplateElement).content.firstElementChild;
  if (!root) throw new Error(`template "${templateId}" is empty`);
  return getParts(document.importNode(root, true));
}

/**
 * Skips the write if `text` is unchanged, which preserves a selection and avoids a screen reader announcement.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {Element} element
 * @param {string} statusClass The CSS class that sets the color.
 * @param {string} text
 */
export function setStatus(element, statusClass, text) {
  element.className = `status ${statusClass}`;
  setText(element, text);
}

/**
 * @param {Element} button
 * @param {boolean} isPressed
 */
export function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", String(isPressed));
}

/**
 * Hides `image` if `url` is null or fails to load. The next call retries a failed `url`.
 * @param {HTMLImageElement} image
 * @param {string | null} url
 */
export function setImageSource(image, url) {
  if (url && image.getAttribute("src") === url) return;
  image.hidden = !url;
  image.onerror = () => setImageSource(image, null);
  if (url) image.src = url;
  else image.removeAttribute("src");
}

/**
 * Minimizes DOM moves, because a moved element loses focus and any tap in progress.
 * @param {Element} parent
 * @param {Element[]} children
 */
function reconcileChildren(parent, children) {
  const retainedChildren = new Set(children);
  for (const child of [...parent.children]) {
    if (!retainedChildren.has(child)) child.remove();
  }
  for (const [index, child] of children.entries()) {
    const currentChild = parent.children.item(index);
    if (currentChild !== child) parent.insertBefore(child, currentChild);
  }
}

/**
 * Returns a function that renders a list of items into `parent`, reusing the element of each key between calls.
 * @template Item
 * @template {{ root: Element }} Parts
 * @param {Element} parent
 * @param {ItemRenderer<Item, Parts>} renderer
 * @returns {(items: Item[]) => void}
 */
export function createListRenderer(parent, { templateId, getKey, render }) {
  /** @type {Map<string | number, Parts>} */
  let partsByKey = new Map();
  return (items) => {
    const previousPartsByKey = partsByKey;
    partsByKey = new Map();
    for (const item of items) {
      const key = getKey(item);
      /** @type {Parts} */
      const parts = previousPartsByKey.get(key) ?? instantiateTemplate(templateId);
      partsByKey.set(key, parts);
      render(parts, item);
    }
    const roots = Array.from(partsByKey.values(), (parts) => parts.root);
    reconcileChildren(parent, roots);
  };
}

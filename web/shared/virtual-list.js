// A scrolling list that creates elements only for the visible rows.

import { createElement, createListRenderer } from "./dom.js";

/** @import { ItemRenderer } from "./dom.js" */

const ROW_HEIGHT_PX = 68;
const OVERSCAN_ROWS = 4;

/**
 * @template Item
 * @template {{ root: Element }} Parts
 */
export class VirtualList {
  #viewport;
  #rowContainer = createElement("div");
  #renderRows;
  #getKey;
  /** @type {Item[]} */
  #items = [];
  /** @type {Item | undefined} The top visible item. It is stored, because the caller may modify `#items` in place. */
  #topItem;

  /**
   * @param {HTMLElement} viewport
   * @param {ItemRenderer<Item, Parts>} rowRenderer
   */
  constructor(viewport, rowRenderer) {
    this.#viewport = viewport;
    this.#getKey = rowRenderer.getKey;
    this.#renderRows = createListRenderer(this.#rowContainer, rowRenderer);
    viewport.style.setProperty("--row-height", `${ROW_HEIGHT_PX}px`);
    viewport.append(this.#rowContainer);
    viewport.addEventListener("scroll", () => this.#render());
    new ResizeObserver(() => this.#render()).observe(viewport);
  }

  /**
   * If the list is scrolled, its top visible row is the scroll anchor: it does not move when rows are inserted above.
   * @param {Item[]} items
   */
  setItems(items) {
    const { scrollTop } = this.#viewport;
    const anchorItem = scrollTop > 0 ? this.#topItem : undefined;
    this.#items = items;
    this.#rowContainer.style.height = `${items.length * ROW_HEIGHT_PX}px`;
    if (anchorItem) {
      const anchorKey = this.#getKey(anchorItem);
      const anchorIndex = items.findIndex((item) => this.#getKey(item) === anchorKey);
      const newScrollTop = anchorIndex * ROW_HEIGHT_PX + (scrollTop % ROW_HEIGHT_PX);
      if (anchorIndex >= 0 && newScrollTop !== scrollTop) this.#viewport.scrollTop = newScrollTop;
    }
    this.#render();
  }

  /** @param {number} index */
  scrollToRow(index) {
    const { scrollTop, clientHeight } = this.#viewport;
    const maxScrollTop = index * ROW_HEIGHT_PX;
    const minScrollTop = maxScrollTop + ROW_HEIGHT_PX - clientHeight;
    this.#viewport.scrollTop = Math.min(maxScrollTop, Math.max(scrollTop, minScrollTop));
    this.#render();
  }

  #render() {
    const { scrollTop, clientHeight } = this.#viewport;
    this.#topItem = this.#items[Math.floor(scrollTop / ROW_HEIGHT_PX)];
    const startIndex = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT_PX) - OVERSCAN_ROWS);
    const endIndex = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT_PX) + OVERSCAN_ROWS;
    this.#rowContainer.style.paddingTop = `${startIndex * ROW_HEIGHT_PX}px`;
    this.#renderRows(this.#items.slice(startIndex, endIndex));
  }
}

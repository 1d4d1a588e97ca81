// JSON values in localStorage. Errors are ignored, so that the UI works when storage is disabled or full.

/**
 * @template T
 * @param {() => T} operation
 * @returns {T | null} Null if `operation` throws.
 */
function ignoreErrors(operation) {
  try {
    return operation();
  } catch {
    return null;
  }
}

export const storage = {
  listKeys() {
    return ignoreErrors(() => Object.keys(localStorage)) ?? [];
  },

  /**
   * @param {string} key
   * @returns {unknown} Null if `key` is absent or its value is not valid JSON.
   */
  get(key) {
    return ignoreErrors(() => JSON.parse(localStorage.getItem(key) ?? "null"));
  },

  /**
   * @param {string} key
   * @param {unknown} value
   */
  set(key, value) {
    ignoreErrors(() => localStorage.setItem(key, JSON.stringify(value)));
  },

  /** @param {string} key */
  remove(key) {
    ignoreErrors(() => localStorage.removeItem(key));
  },
};

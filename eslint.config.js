import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["web/vendor/"] },
  js.configs.recommended,
  {
    files: ["web/**/*.js"],
    languageOptions: { globals: { ...globals.browser, L: "readonly" } },
    // One statement does one thing.
    rules: {
      "no-multi-assign": "error",
      "no-return-assign": ["error", "always"],
      "no-unused-expressions": "error",
    },
  },
];

// Selects English or Chinese from the browser's languages.

import english from "./locales/en.js";
import chinese from "./locales/zh.js";

export const locale = navigator.languages.find((tag) => /^(en|zh)\b/.test(tag)) ?? "en";
export const messages = locale.startsWith("zh") ? chinese : english;

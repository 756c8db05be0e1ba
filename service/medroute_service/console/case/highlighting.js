import { html } from "../view.js";

const createPattern = (phrase) =>
  phrase
    .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
    .replaceAll(" ", "\\s+")
    .replaceAll("'", "['’]")
    .replace(/^\w/, "\\b$&")
    .replace(/\w$/, "$&\\b");

/** Wraps each of `phrases` in `text` in <mark>. Latin words match only at word boundaries. */
export function HighlightedText({ text, phrases }) {
  if (!phrases.length) return text;
  const patterns = phrases.toSorted((a, b) => b.length - a.length).map(createPattern);
  const alternation = `(?:${patterns.join("|")})`;
  return text
    .split(new RegExp(`(${alternation}(?: ?${alternation})*)`, "i"))
    .map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : part));
}

// Components that several screens share.

import { formatError, formatNumber } from "./format.js";
import { messages } from "./i18n.js";
import { html, useLayoutEffect, useRef } from "./view.js";

/** While `isBusy` it ignores clicks but, unlike a disabled button, keeps the keyboard focus. */
export function Button({ onClick, isBusy, shortcut, children, ...attributes }) {
  const handleClick = (event) => (isBusy ? event.preventDefault() : onClick?.(event));
  return html`<button
    type="button"
    aria-disabled=${isBusy ? "true" : undefined}
    aria-keyshortcuts=${shortcut}
    onClick=${handleClick}
    ...${attributes}
  >
    <span>${children}</span><${ShortcutHint} shortcut=${shortcut} />
  </button>`;
}

export const ShortcutHint = ({ shortcut }) =>
  shortcut && html`<kbd aria-hidden="true">${shortcut}</kbd>`;

export const Badge = ({ tone = "neutral", children }) =>
  html`<span class="badge ${tone}">${children}</span>`;

export const Notice = ({ tone, children }) =>
  html`<p class="notice ${tone}" role=${tone === "danger" ? "alert" : "status"}>${children}</p>`;

export const ErrorNotice = ({ error }) =>
  error && html`<${Notice} tone="danger">${formatError(error)}<//>`;

export const EmptyState = ({ children }) => html`<p class="empty">${children}</p>`;

/** Keeps the last data through a failed poll, so that no input is lost. */
export function ResourceView({ resource: { data, error }, renderData }) {
  if (data === undefined)
    return error
      ? html`<${ErrorNotice} error=${error} />`
      : html`<${EmptyState}>${messages.common.loading}<//>`;
  // The header reports a lost connection, once for the whole screen.
  return html`<${ErrorNotice} error=${error?.status && error} />${renderData(data)}`;
}

/** Returns a ref whose element takes the focus when it is mounted. */
export function useInitialFocus() {
  const elementRef = useRef(null);
  useLayoutEffect(() => elementRef.current?.focus({ preventScroll: true }), []);
  return elementRef;
}

export const SearchInput = ({ label, value, onChange }) =>
  html`<input
    type="search"
    maxlength="200"
    aria-label=${label}
    aria-keyshortcuts="/"
    placeholder=${label}
    value=${value}
    onInput=${(event) => onChange(event.target.value)}
  />`;

export const SegmentedControl = ({ label, options, value, onChange }) =>
  html`<div class="segmented" role="group" aria-label=${label}>
    ${Object.entries(options).map(
      ([optionValue, text]) =>
        html`<${Button}
          aria-pressed=${String(optionValue === value)}
          onClick=${() => onChange(optionValue)}
          >${text}<//
        >`,
    )}
  </div>`;

/** Returns `offset`, or that of the last page if the list has become shorter. */
export const clampOffset = (offset, total, pageSize) =>
  Math.min(offset, Math.max(0, Math.ceil(total / pageSize) - 1) * pageSize);

export function Pager({ offset, total, pageSize, onChange }) {
  if (total <= pageSize) return null;
  const end = Math.min(offset + pageSize, total);
  return html`<div class="row pager">
    <span class="muted"
      >${messages.common.range(...[offset + 1, end, total].map(formatNumber))}</span
    >
    <${Button} data-repeatable isBusy=${!offset} onClick=${() => onChange(offset - pageSize)}
      >${messages.common.previousPage}<//
    >
    <${Button} data-repeatable isBusy=${end === total} onClick=${() => onChange(end)}
      >${messages.common.nextPage}<//
    >
  </div>`;
}

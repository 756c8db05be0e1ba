// Keyboard shortcuts, and the suppression of accidental repeats.

const REPEAT_WINDOW_MS = 500;
const REPEAT_RADIUS_PX = 12;
const TEXT_CONTROLS = "textarea, select, input:not([type=checkbox], [type=radio])";

/**
 * A write changes the screen, so the second half of a double click or a double key press would hit
 * another control. It is dropped here, before any handler runs.
 */
function suppressRepeats() {
  let lastClick = { timeStamp: -Infinity };
  let lastKey = { timeStamp: -Infinity };
  const isRecent = (event, previous) => event.timeStamp - previous.timeStamp < REPEAT_WINDOW_MS;
  const cancelEvent = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };

  function handleClick(event) {
    const isPointerClick = event.detail > 0;
    if (!isPointerClick || !event.target.closest("button, a, summary")) return;
    const distance = Math.hypot(event.x - lastClick.x, event.y - lastClick.y);
    const isRepeat =
      event.detail > 1 || (isRecent(event, lastClick) && distance < REPEAT_RADIUS_PX);
    lastClick = event;
    if (isRepeat && !event.target.closest("[data-repeatable]")) cancelEvent(event);
  }

  function handleKeyDown(event) {
    const isActivation = ["Enter", " "].includes(event.key) && event.target.matches("button");
    const isRepeat = event.repeat || (event.key === lastKey.key && isRecent(event, lastKey));
    lastKey = event;
    if (isActivation && isRepeat && !event.target.matches("[data-repeatable]")) cancelEvent(event);
  }

  addEventListener("click", handleClick, { capture: true });
  addEventListener("keydown", handleKeyDown, { capture: true });
}

/** A shortcut activates the control that declares it, so it works only while that is shown. */
function handleShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.repeat) return;
  if (event.target.matches(TEXT_CONTROLS)) {
    if (event.key === "Escape") event.target.closest("[tabindex='-1']")?.focus();
    return;
  }
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}" i]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches(TEXT_CONTROLS)) control.focus();
  else control.click();
}

export function installInputHandlers() {
  suppressRepeats();
  addEventListener("keydown", handleShortcut);
}

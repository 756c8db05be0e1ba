// Opens a pasted question like a case. It is stored only when staff act on it.

import { fetchOptional, getCasePath } from "../api.js";
import { Button, ErrorNotice, Notice, useInitialFocus } from "../components.js";
import { messages } from "../i18n.js";
import { getCaseUrl } from "../navigation.js";
import { useWriter } from "../resources.js";
import { html, useState } from "../view.js";

const MAX_QUERY_CHARACTERS = 10_000;

/** 64-bit FNV-1a. Browsers offer Web Crypto only over HTTPS and on localhost. */
function hashText(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text))
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, "0");
}

/** Colleagues who paste the same text get the same id. After that case closes, they get the next. */
async function createDraft(query) {
  const baseId = `pasted-${hashText(query.replace(/\s+/g, " "))}`;
  let closedCaseId;
  for (let number = 1; ; number++) {
    const caseId = number === 1 ? baseId : `${baseId}-${number}`;
    const record = await fetchOptional(getCasePath(caseId));
    if (record?.status !== "closed") return { caseId, query, closedCaseId };
    closedCaseId = caseId;
  }
}

function getValidationError(query) {
  if (!query) return messages.paste.blank;
  return [...query].length > MAX_QUERY_CHARACTERS ? messages.paste.tooLong : null;
}

export function PasteScreen({ onDraft }) {
  const inputRef = useInitialFocus();
  const [validationError, setValidationError] = useState(null);
  const { runWrite, isPending, error } = useWriter();

  function handleSubmit(event) {
    event.preventDefault();
    const query = inputRef.current.value.toWellFormed().trim();
    const errorMessage = getValidationError(query);
    setValidationError(errorMessage);
    if (errorMessage) return;
    runWrite(async () => {
      const draft = await createDraft(query);
      onDraft(draft);
      location.hash = getCaseUrl(draft.caseId);
    });
  }

  function handleKeyDown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing)
      event.target.form.requestSubmit();
  }

  return html`<div class="screen narrow stack">
    <h1>${messages.paste.title}</h1>
    <form class="card stack" onSubmit=${handleSubmit}>
      <label class="field">
        ${messages.paste.label}
        <textarea
          ref=${inputRef}
          rows="7"
          dir="auto"
          autocomplete="off"
          spellcheck=${false}
          onKeyDown=${handleKeyDown}
          onInput=${() => setValidationError(null)}
        />
      </label>
      <div class="row">
        <${Button} type="submit" class="primary" isBusy=${isPending}>${messages.paste.submit}<//>
        <span class="muted keyboard-only"><kbd>Ctrl</kbd> + <kbd>Enter</kbd></span>
      </div>
      ${
        validationError
          ? html`<${Notice} tone="danger">${validationError}<//>`
          : html`<${ErrorNotice} error=${error} />`
      }
    </form>
    <p class="muted">${messages.paste.hint} ${messages.common.disclaimer}</p>
  </div>`;
}

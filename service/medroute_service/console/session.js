// Sign-in and sign-out. All patient text is in `Layout`'s state, so unmounting it clears it.

import { authEvents, clearApiKey, fetchJson, getApiKey, setApiKey } from "./api.js";
import { Button, Notice, ResourceView, useInitialFocus } from "./components.js";
import { messages } from "./i18n.js";
import { useResource } from "./resources.js";
import { html, useLayoutEffect, useState } from "./view.js";
import { Brand, Layout } from "./layout.js";

const STAFF_ROLES = ["staff", "admin"];

export function Session() {
  const [signInForm, setSignInForm] = useState(null);

  function signOut(errorMessage) {
    clearApiKey();
    setSignInForm({ errorMessage });
  }

  function signIn(apiKey) {
    if (!/^\w+$/.test(apiKey)) return signOut(messages.signIn.malformedKey);
    setApiKey(apiKey);
    setSignInForm(null);
  }

  return signInForm
    ? html`<${SignInForm} errorMessage=${signInForm.errorMessage} onSubmit=${signIn} />`
    : html`<${AuthorizedSession} onSignOut=${signOut} />`;
}

/** Polling /info also detects a revoked key while the user is idle. */
function AuthorizedSession({ onSignOut }) {
  const info = useResource(() => fetchJson("info"));
  const isDenied = info.data ? !STAFF_ROLES.includes(info.data.role) : info.error?.status === 403;

  useLayoutEffect(() => {
    const handleRejection = () => onSignOut(getApiKey() && messages.signIn.unknownKey);
    authEvents.addEventListener("unauthorized", handleRejection);
    return () => authEvents.removeEventListener("unauthorized", handleRejection);
  }, []);
  useLayoutEffect(() => {
    if (isDenied) onSignOut(getApiKey() && messages.signIn.insufficientRole);
  }, [isDenied]);

  if (info.data && !isDenied)
    return html`<${Layout} info=${info} onSignOut=${getApiKey() && (() => onSignOut())} />`;
  return html`<main class="sign-in">
    <${ResourceView} resource=${info} renderData=${() => null} />
  </main>`;
}

function SignInForm({ errorMessage, onSubmit }) {
  const inputRef = useInitialFocus();
  document.title = `${messages.signIn.title} · medroute`;

  function handleSubmit(event) {
    event.preventDefault();
    const apiKey = inputRef.current.value.trim();
    event.target.reset();
    onSubmit(apiKey);
  }

  return html`<main class="sign-in">
    <form class="card stack" onSubmit=${handleSubmit}>
      <${Brand} />
      <h1>${messages.signIn.title}</h1>
      <label class="field">
        ${messages.signIn.keyLabel}
        <input ref=${inputRef} type="password" autocomplete="off" required />
      </label>
      ${errorMessage && html`<${Notice} tone="danger">${errorMessage}<//>`}
      <${Button} type="submit" class="primary">${messages.signIn.title}<//>
      <p class="muted">${messages.signIn.hint}</p>
      <code>medroute keys create --role staff</code>
    </form>
  </main>`;
}

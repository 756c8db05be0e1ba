// The signed-in page: the header, alerts about the service, and the current screen.

import { Button, Notice } from "./components.js";
import { formatError } from "./format.js";
import { messages } from "./i18n.js";
import { useRoute } from "./navigation.js";
import { DoctorsScreen } from "./screens/doctors.js";
import { PasteScreen } from "./screens/paste.js";
import { QueueScreen } from "./screens/queue.js";
import { ReportsScreen } from "./screens/reports.js";
import { RetiredScreen } from "./screens/retired.js";
import { StatusScreen } from "./screens/status.js";
import { html, useState } from "./view.js";

const SCREENS = {
  queue: QueueScreen,
  paste: PasteScreen,
  doctors: DoctorsScreen,
  reports: ReportsScreen,
  retired: RetiredScreen,
  status: StatusScreen,
};
const SCREEN_SHORTCUTS = { queue: "Q", paste: "V" };

export const Brand = () =>
  html`<span class="brand"><img src="assets/console/icon.svg" alt="" />medroute</span>`;

export function Layout({ info, onSignOut }) {
  const route = useRoute();
  const [draft, setDraft] = useState(null); // The last pasted question.
  const screenName = Object.hasOwn(SCREENS, route.screenName) ? route.screenName : "queue";
  document.title = `${messages.screens[screenName]} · medroute`;

  const renderLink = (name) =>
    html`<a
      href="#${name}"
      aria-current=${name === screenName ? "page" : undefined}
      aria-keyshortcuts=${SCREEN_SHORTCUTS[name]}
      >${messages.screens[name]}</a
    >`;

  return html`<header class="app-header">
      <${Brand} />
      <nav>${Object.keys(SCREENS).map(renderLink)}</nav>
      ${
        onSignOut &&
        html`<${Button} class="quiet" onClick=${onSignOut}>${messages.signIn.signOut}<//>`
      }
      <${ServiceAlert} info=${info} />
    </header>
    <main tabindex="-1">
      <${SCREENS[screenName]}
        info=${info.data}
        caseId=${route.caseId}
        draft=${draft}
        onDraft=${setDraft}
      />
    </main>`;
}

function ServiceAlert({ info: { data, error } }) {
  if (error)
    return html`<${Notice} tone="danger">${formatError(error)} ${messages.errors.stale}<//>`;
  if (data.failing_tasks.includes("store"))
    return html`<${Notice} tone="danger">${messages.errors.storeUnavailable}<//>`;
  return null;
}

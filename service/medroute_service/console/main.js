// Entry point.

import { locale } from "./i18n.js";
import { installInputHandlers } from "./input.js";
import { Session } from "./session.js";
import { html, render } from "./view.js";

document.documentElement.lang = locale;
installInputHandlers();
render(html`<${Session} />`, document.getElementById("app"));

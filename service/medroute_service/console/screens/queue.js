// The queue of cases, beside the open case.

import { fetchJson } from "../api.js";
import { CaseView } from "../case/case_view.js";
import { StatusBadge } from "../case/status_badge.js";
import { VerdictBadge } from "../case/verdict.js";
import {
  Badge,
  Button,
  EmptyState,
  ResourceView,
  SegmentedControl,
  ShortcutHint,
} from "../components.js";
import { formatAge, formatNumber } from "../format.js";
import { messages } from "../i18n.js";
import { getCaseUrl } from "../navigation.js";
import { useResource } from "../resources.js";
import { useRoster } from "../roster.js";
import { html, useLayoutEffect, useRef, useState } from "../view.js";

const PAGE_SIZE = 50;
const MAX_REQUEST_LIMIT = 500;
const MAX_PREVIEW_CHARACTERS = 200;
const FILTER_PARAMETERS = {
  needsStaff: { needs_staff: true },
  assigned: { status: "assigned" },
  closed: { status: "closed", newest_first: true },
};

async function fetchCases(filter, caseCount) {
  const cases = [];
  let page;
  do {
    page = await fetchJson("cases", {
      ...FILTER_PARAMETERS[filter],
      ...(page && { after: page.next }),
      limit: Math.min(caseCount - cases.length, MAX_REQUEST_LIMIT),
    });
    cases.push(...page.cases);
  } while (page.next && cases.length < caseCount);
  return { cases, total: page.total };
}

/** The order of GET /cases. */
const compareCases = (first, second) =>
  second.urgent - first.urgent || new Date(first.created_at) - new Date(second.created_at);

/** Returns the cases before and after `openCase`, which may have left `cases`. Both wrap around. */
function findAdjacentCases(cases, openCase) {
  const otherCases = cases.filter(({ case_id: id }) => id !== openCase?.case_id);
  let index = cases.findIndex(({ case_id: id }) => id === openCase?.case_id);
  if (index < 0 && openCase) index = cases.findIndex((other) => compareCases(other, openCase) > 0);
  index = Math.max(index, 0);
  return { previous: otherCases.at(index - 1), next: otherCases[index] ?? otherCases[0] };
}

export function QueueScreen({ caseId, draft }) {
  const [filter, setFilter] = useState("needsStaff");
  const [caseCount, setCaseCount] = useState(PAGE_SIZE);
  const queue = useResource(() => fetchCases(filter, caseCount), {
    identity: filter,
    parameters: [caseCount],
  });
  const roster = useRoster();
  const cases = queue.data?.cases ?? [];

  const openCaseRef = useRef(null);
  const listedCase = cases.find(({ case_id: id }) => id === caseId);
  if (listedCase || openCaseRef.current?.case_id !== caseId) openCaseRef.current = listedCase;
  const { previous, next } = findAdjacentCases(cases, openCaseRef.current);

  const listRef = useRef(null);
  useLayoutEffect(() => {
    listRef.current.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }, [caseId]);

  const showMore = () => setCaseCount(caseCount + PAGE_SIZE);
  const renderList = ({ total }) =>
    total
      ? html`<ul class="case-list">
            ${cases.map(
              (record) =>
                html`<${CaseRow}
                  key=${record.case_id}
                  record=${record}
                  doctors=${roster.data}
                  isOpen=${record.case_id === caseId}
                />`,
            )}
          </ul>
          ${
            total > cases.length &&
            html`<${Button} class="quiet" onClick=${showMore}>${messages.queue.showMore}<//>`
          }`
      : html`<${EmptyState}>${messages.queue.empty}<//>`;

  return html`<div class="queue-screen ${caseId ? "has-case" : ""}">
    <section class="queue" aria-label=${messages.screens.queue}>
      <div class="queue-header stack">
        <h1>
          ${messages.screens.queue}
          ${queue.data && html` <${Badge}>${formatNumber(queue.data.total)}<//>`}
        </h1>
        <${SegmentedControl}
          label=${messages.queue.filterLabel}
          options=${messages.queue.filters}
          value=${filter}
          onChange=${setFilter}
        />
      </div>
      <div class="queue-body" ref=${listRef}>
        <${ResourceView} resource=${queue} renderData=${renderList} />
      </div>
    </section>
    ${
      caseId
        ? html`<${CaseView}
            key=${caseId}
            caseId=${caseId}
            draft=${draft?.caseId === caseId ? draft : null}
            roster=${roster}
            navigation=${html`<div class="row case-navigation">
              <${CaseLink} record=${previous} shortcut="P" label=${messages.queue.previous} />
              <${CaseLink} record=${next} shortcut="N" label=${messages.queue.next} />
            </div>`}
          />`
        : html`<${ShortcutGuide} firstCase=${next} />`
    }
  </div>`;
}

const CaseLink = ({ record, shortcut, label }) =>
  record &&
  html`<a
    class="button"
    href=${getCaseUrl(record.case_id)}
    aria-keyshortcuts=${shortcut}
    data-repeatable
    ><span>${label}</span><${ShortcutHint} shortcut=${shortcut}
  /></a>`;

const CaseRow = ({ record, doctors, isOpen }) =>
  html`<li>
    <a
      class="case-row ${record.urgent ? "urgent" : ""}"
      href=${getCaseUrl(record.case_id)}
      aria-current=${isOpen ? "true" : undefined}
    >
      <span class="row">
        ${
          record.urgent
            ? html`<${Badge} tone="danger">${messages.verdicts.urgentBadge}<//>`
            : record.status === "waiting" && html`<${VerdictBadge} verdict=${record.verdict} />`
        }
        <${StatusBadge} record=${record} doctors=${doctors} />
        <time class="muted push" datetime=${record.created_at}
          >${formatAge(record.created_at)}</time
        >
      </span>
      <span class="clamped" dir="auto"
        >${record.query?.slice(0, MAX_PREVIEW_CHARACTERS) ?? messages.case.textExpired}</span
      >
    </a>
  </li>`;

const ShortcutGuide = ({ firstCase }) =>
  html`<section class="shortcut-guide stack">
    <h2>${messages.queue.guideTitle}</h2>
    <dl>
      ${Object.entries(messages.queue.shortcuts).map(
        ([shortcut, description]) =>
          html`<div>
            <dt><kbd>${shortcut}</kbd></dt>
            <dd>${description}</dd>
          </div>`,
      )}
    </dl>
    <div><${CaseLink} record=${firstCase} shortcut="N" label=${messages.queue.first} /></div>
    <p class="muted">${messages.common.disclaimer}</p>
  </section>`;

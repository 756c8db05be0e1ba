// One case: its question, verdict, best answer and doctors, and the actions on it.

import { fetchOptional, getCasePath } from "../api.js";
import { Button, EmptyState, ErrorNotice, ResourceView, useInitialFocus } from "../components.js";
import { formatAge, formatDoctorName, formatZonedTime } from "../format.js";
import { messages } from "../i18n.js";
import { getCaseUrl } from "../navigation.js";
import { useResource, useWriter } from "../resources.js";
import { html, useState } from "../view.js";
import { AnswerCard, MatchList, SettlingAnswer } from "./answers.js";
import { useMatches, useSuggestions } from "./assessment.js";
import { createCaseEditor } from "./changes.js";
import { DoctorPicker } from "./doctor_picker.js";
import { HighlightedText } from "./highlighting.js";
import { StatusBadge } from "./status_badge.js";
import { UrgentBanner, VerdictBanner } from "./verdict.js";

/** `draft` is the pasted question with this `caseId`, or null. */
export function CaseView({ caseId, draft, roster, navigation }) {
  const resource = useResource(() => fetchOptional(getCasePath(caseId)));
  const writer = useWriter(resource.data?.etag);
  const articleRef = useInitialFocus();

  function renderCase(record, doctors) {
    if (!record && !draft) return html`<${EmptyState}>${messages.case.notFound}<//>`;
    const query = draft?.query ?? record.query;
    const properties = { caseId, record, draft, query, doctors, writer, navigation };
    const isOpen = record?.status !== "closed" && query !== null;
    return html`<${isOpen ? OpenCase : CaseRecord} ...${properties} />`;
  }

  const renderData = (record) =>
    html`<${ResourceView}
      resource=${roster}
      renderData=${(doctors) => renderCase(record, doctors)}
    />`;
  return html`<article
    class="case"
    tabindex="-1"
    ref=${articleRef}
    aria-label=${messages.case.title}
  >
    <${ResourceView} resource=${resource} renderData=${renderData} />
  </article>`;
}

const Question = ({ caseId, record, draft, query, doctors, differences = [] }) =>
  html`<div class="stack compact">
    <div class="row">
      <a class="back-link" href="#queue">‹ ${messages.screens.queue}</a>
      <span role="status"><${StatusBadge} record=${record} doctors=${doctors} /></span>
      ${
        record &&
        html`<span class="muted" title=${formatZonedTime(record.created_at)}
          >${formatAge(record.created_at)} · <bdi>${caseId}</bdi></span
        >`
      }
      ${
        draft?.closedCaseId &&
        html`<a href=${getCaseUrl(draft.closedCaseId)}>${messages.case.closedEarlier}</a>`
      }
    </div>
    <h2 class="question" dir="auto" tabindex="0">
      <${HighlightedText} text=${query ?? messages.case.textExpired} phrases=${differences} />
    </h2>
  </div>`;

function ActionBar({ writer, navigation, children }) {
  // Leaving during a write would hide its failure, so a link waits for the write to succeed.
  async function deferNavigation(event) {
    const link = event.target.closest("a");
    const pendingWrite = writer.getPendingWrite();
    if (!link || !pendingWrite) return;
    event.preventDefault();
    const { hash } = link;
    if (!(await pendingWrite)) location.hash = hash;
  }

  return html`<div class="action-bar" onClick=${deferNavigation}>
    <${ErrorNotice} error=${writer.error} />
    <div class="row">${children}${navigation}</div>
  </div>`;
}

function CloseButtons({ record, editor, writer }) {
  const closeCase = (outcome) =>
    confirm(messages.case.confirmClose) && writer.runWrite(() => editor.closeCase(outcome));
  const renderButton = (label, onClick) =>
    html`<${Button} class="quiet" isBusy=${writer.isPending} onClick=${onClick}>${label}<//>`;
  if (!record) return renderButton(messages.case.store, () => writer.runWrite(editor.storeCase));
  return html`${record.doctor_id && renderButton(messages.case.markAnswered, () => closeCase("answered"))}
  ${renderButton(messages.case.close, () => closeCase("closed"))}`;
}

/** A closed case, or an open one whose text has been erased. */
function CaseRecord(properties) {
  const { caseId, record, query, doctors, writer, navigation } = properties;
  const editor = createCaseEditor(caseId, record, query);
  return html`<div class="case-body stack">
      <${Question} ...${properties} />
      ${
        record.outcome
          ? html`<p class="muted">${messages.case.closedAt(formatZonedTime(record.closed_at))}</p>`
          : html`<div class="row">
              <${CloseButtons} record=${record} editor=${editor} writer=${writer} />
            </div>`
      }
      ${record.doctor_id && html`<p>${messages.case.assignedTo(formatDoctorName(record.doctor_id, doctors))}</p>`}
      ${record.urgent && html`<${UrgentBanner} reason=${record.urgent_reason} />`}
      ${
        record.outcome === "settled" &&
        record.consultation_id &&
        !record.urgent &&
        html`<${SettlingAnswer} consultationId=${record.consultation_id} />`
      }
    </div>
    <${ActionBar} writer=${writer} navigation=${navigation} />`;
}

function OpenCase(properties) {
  const { caseId, record, draft, query, doctors, writer, navigation } = properties;
  const editor = createCaseEditor(caseId, record, query);
  const similar = useMatches(query, draft ? null : record);
  const suggestions = useSuggestions(query, record, doctors);
  const [selectedId, setSelectedId] = useState(null);

  const urgentReason = record?.urgent_reason ?? similar.data?.urgent_reason;
  const matches = urgentReason ? [] : (similar.data?.matches ?? []);
  const match = matches.find(({ consultation_id: id }) => id === selectedId) ?? matches[0];
  const canSettle = match && match.verdict !== "related" && !similar.error;
  const bestSuggestion = suggestions.data?.find(({ fit }) => fit === "best");

  const settleCase = () => writer.runWrite(() => editor.settleCase(match.consultation_id));
  const assignCase = (doctorId) => writer.runWrite(() => editor.assignCase(doctorId));

  function renderBanner() {
    if (urgentReason) return html`<${UrgentBanner} reason=${urgentReason} />`;
    const renderData = (result) => html`<${VerdictBanner} match=${match} result=${result} />`;
    const resource = similar.error ? { error: similar.error } : similar;
    return html`<${ResourceView} resource=${resource} renderData=${renderData} />`;
  }

  return html`<div class="case-body stack">
      <${Question} ...${properties} differences=${match?.differences.query} />
      ${renderBanner()}
      <div class="case-columns ${match ? "" : "single"}">
        ${
          match &&
          html`<${AnswerCard}
            key=${match.consultation_id}
            match=${match}
            query=${query}
            writer=${writer}
            onFeedback=${() => setSelectedId(match.consultation_id)}
          />`
        }
        <${DoctorPicker}
          suggestions=${suggestions}
          doctors=${doctors}
          assignedId=${record?.doctor_id}
          isBusy=${writer.isPending}
          onAssign=${assignCase}
          onUnassign=${() => writer.runWrite(editor.unassignCase)}
        />
        ${
          matches.length > 1 &&
          html`<${MatchList} matches=${matches} selectedMatch=${match} onSelect=${setSelectedId} />`
        }
      </div>
      <div class="row"><${CloseButtons} record=${record} editor=${editor} writer=${writer} /></div>
    </div>
    <${ActionBar} writer=${writer} navigation=${navigation}>
      ${
        canSettle &&
        html`<${Button}
          class=${match.duplicate ? "primary" : ""}
          shortcut="S"
          isBusy=${writer.isPending}
          onClick=${settleCase}
          >${messages.case.settle}<//
        >`
      }
      ${
        bestSuggestion &&
        !record?.doctor_id &&
        (similar.data || similar.error) &&
        html`<${Button}
          class=${match?.duplicate ? "" : "primary"}
          shortcut="A"
          isBusy=${writer.isPending}
          onClick=${() => assignCase(bestSuggestion.doctorId)}
          >${messages.case.assignTo(bestSuggestion.doctor.name ?? bestSuggestion.doctorId)}<//
        >`
      }
    <//>`;
}

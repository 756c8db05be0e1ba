// Archived answers: the selected match, the other matches, and the answer that settled a case.

import { fetchOptional, getConsultationPath, sendRequest } from "../api.js";
import { Button, EmptyState, ResourceView } from "../components.js";
import { formatDate } from "../format.js";
import { messages } from "../i18n.js";
import { SLOW_POLL_MS, useResource } from "../resources.js";
import { html, useEffect, useRef, useState } from "../view.js";
import { MASK_PLACEHOLDER } from "./assessment.js";
import { HighlightedText } from "./highlighting.js";
import { VerdictBadge } from "./verdict.js";

const COPY_CONFIRMATION_MS = 4000;
const labels = messages.answers;

const useConsultation = (id) =>
  useResource(() => fetchOptional(getConsultationPath(id)), { identity: id, pollMs: SLOW_POLL_MS });

const Source = ({ consultation: { asked_at: askedAt, consultation_id: id } }) =>
  html`<span class="muted push">${askedAt && `${formatDate(askedAt)} · `}<bdi>${id}</bdi></span>`;

/** `children` are further buttons. */
function CopyableAnswer({ answer, shortcut, children }) {
  const answerRef = useRef(null);
  const [confirmation, setConfirmation] = useState(null);
  useEffect(() => {
    const timer = setTimeout(() => setConfirmation(null), COPY_CONFIRMATION_MS);
    return () => clearTimeout(timer);
  }, [confirmation]);

  async function copyAnswer() {
    try {
      await navigator.clipboard.writeText(answer);
      setConfirmation(labels.copied);
    } catch {
      // Browsers allow the clipboard only over HTTPS and on localhost.
      getSelection().selectAllChildren(answerRef.current);
      setConfirmation(labels.selected);
    }
  }

  return html`<p class="answer" dir="auto" tabindex="0" ref=${answerRef}>${answer}</p>
    ${MASK_PLACEHOLDER.test(answer) && html`<p class="muted">${labels.hasPlaceholders}</p>`}
    <div class="row">
      <${Button} shortcut=${shortcut} onClick=${copyAnswer}>${labels.copy}<//>
      ${children}
      <span class="confirmation" role="status">${confirmation}</span>
    </div>`;
}

export function AnswerCard({ match, query, writer, onFeedback }) {
  const { consultation_id: id, feedback } = match;
  const { data: consultation } = useConsultation(id);

  function renderFeedbackButton(kind) {
    const isPressed = feedback?.kind === kind;
    function toggleFeedback() {
      onFeedback(); // Keeps this match selected if the order changes.
      writer.runWrite(() =>
        isPressed
          ? sendRequest("DELETE", `feedback/${feedback.id}`)
          : sendRequest("POST", "feedback", { kind, query, consultation_id: id }),
      );
    }
    return html`<${Button}
      aria-pressed=${String(isPressed)}
      isBusy=${writer.isPending}
      onClick=${toggleFeedback}
      >${labels.feedback[kind]}<//
    >`;
  }

  const retireAnswer = () =>
    confirm(labels.confirmRetire(id)) &&
    writer.runWrite(() => sendRequest("PATCH", getConsultationPath(id), { retired: true }));

  return html`<section class="card stack answer-card ${match.verdict}">
    <div class="row">
      <h3>${labels.title}</h3>
      <${Source} consultation=${match} />
    </div>
    <p class="matched-question" dir="auto" tabindex="0">
      <${HighlightedText} text=${match.question} phrases=${match.differences.match} />
    </p>
    <${CopyableAnswer} answer=${match.answer} shortcut="C">
      <div class="segmented" role="group" aria-label=${labels.feedbackLabel}>
        ${["same", "different"].map(renderFeedbackButton)}
      </div>
      <${Button} class="quiet" isBusy=${writer.isPending} onClick=${retireAnswer}
        >${labels.retire}<//
      >
    <//>
    ${consultation && html`<${ConsultationDetails} consultation=${consultation} />`}
  </section>`;
}

function ConsultationDetails({ consultation: { turns, other_answers: otherAnswers } }) {
  const renderTurn = ({ role, text }) =>
    html`<div class="turn ${role}">
      <span class="muted">${labels.roles[role]}</span>
      <p dir="auto">${text}</p>
    </div>`;
  const renderOtherAnswer = (other) =>
    html`<div class="stack compact" key=${other.consultation_id}>
      <${CopyableAnswer} answer=${other.answer}><${Source} consultation=${other} /><//>
    </div>`;
  return html`${
    turns.length > 0 &&
    html`<details>
      <summary>${labels.dialogue}</summary>
      <div class="stack compact">${turns.map(renderTurn)}</div>
    </details>`
  }
  ${
    otherAnswers.length > 0 &&
    html`<details>
      <summary>${labels.otherAnswers(otherAnswers.length)}</summary>
      <div class="stack">${otherAnswers.map(renderOtherAnswer)}</div>
    </details>`
  }`;
}

export const MatchList = ({ matches, selectedMatch, onSelect }) =>
  html`<section class="card stack compact match-list">
    <h3>${labels.matchesTitle}</h3>
    <ul>
      ${matches.map(
        (match) =>
          html`<li key=${match.consultation_id}>
            <button
              type="button"
              aria-pressed=${String(match === selectedMatch)}
              onClick=${() => onSelect(match.consultation_id)}
            >
              <span class="clamped" dir="auto">${match.question}</span>
              <${VerdictBadge} verdict=${match.verdict} />
            </button>
          </li>`,
      )}
    </ul>
  </section>`;

export function SettlingAnswer({ consultationId }) {
  const renderData = (consultation) =>
    consultation
      ? html`<section class="card stack answer-card duplicate">
          <div class="row">
            <h3>${labels.settledTitle}</h3>
            <${Source} consultation=${consultation} />
          </div>
          <p class="matched-question" dir="auto" tabindex="0">${consultation.question}</p>
          <${CopyableAnswer} answer=${consultation.answer} shortcut="C" />
          <${ConsultationDetails} consultation=${consultation} />
        </section>`
      : html`<${EmptyState}>${labels.notFound}<//>`;
  return html`<${ResourceView}
    resource=${useConsultation(consultationId)}
    renderData=${renderData}
  />`;
}

// States a verdict, and the reason for it.

import { Badge } from "../components.js";
import { messages } from "../i18n.js";
import { html } from "../view.js";

const TONE_BY_VERDICT = { duplicate: "good", likely: "warning", related: "neutral" };
const SYMBOL_BY_TONE = { good: "✓", warning: "?", neutral: "≠", danger: "!" };
const labels = messages.verdicts;

export const VerdictBadge = ({ verdict }) =>
  verdict && html`<${Badge} tone=${TONE_BY_VERDICT[verdict]}>${labels.badges[verdict]}<//>`;

const Banner = ({ tone, title, sentences }) =>
  html`<div class="banner ${tone}" role="status">
    <span class="banner-symbol" aria-hidden="true">${SYMBOL_BY_TONE[tone]}</span>
    <p>
      <strong>${title}</strong> ${sentences.filter(Boolean).join(messages.common.sentenceSeparator)}
    </p>
  </div>`;

export const UrgentBanner = ({ reason }) =>
  html`<${Banner}
    tone="danger"
    title=${labels.urgentTitle(messages.urgentReasons[reason])}
    sentences=${[labels.urgentAdvice]}
  />`;

function describeMatch({ verdict, cautions, feedback, score }) {
  const isSameText = score === 1;
  const isMarkedSame = feedback?.kind === "same";
  const cautionTexts = cautions.map((caution) => messages.cautions[caution]);
  if (verdict === "duplicate") {
    const basis = isMarkedSame ? "markedSame" : isSameText ? "sameText" : "sameMeaning";
    return [labels.titles.duplicate, labels.reasons[basis], labels.reasons.readFirst];
  }
  if (verdict === "related")
    return [
      labels.titles.related,
      ...(cautions.length ? cautionTexts : [labels.reasons.sameTopic]),
    ];
  const isSameQuestion = (isSameText || isMarkedSame) && !cautions.includes("masked_detail");
  return [
    isSameQuestion ? labels.titles.answerInDoubt : labels.titles.likely,
    ...(cautions.length ? cautionTexts : [labels.reasons.unconfirmed]),
  ];
}

/** `match` is undefined if `result` has none. */
export function VerdictBanner({ match, result }) {
  const [title, ...sentences] = match ? describeMatch(match) : [labels.titles.noMatch];
  sentences.push(
    result.unreadable && labels.reasons.unreadable,
    result.truncated && labels.reasons.truncated,
  );
  const tone = TONE_BY_VERDICT[match?.verdict ?? "related"];
  return html`<${Banner} tone=${tone} title=${title} sentences=${sentences} />`;
}

// Plots the triage report.

import { fetchJson } from "../api.js";
import { EmptyState, ResourceView, SegmentedControl } from "../components.js";
import {
  formatDay,
  formatDoctorName,
  formatDuration,
  formatNumber,
  formatPercent,
} from "../format.js";
import { messages } from "../i18n.js";
import { getCaseUrl } from "../navigation.js";
import { SLOW_POLL_MS, useResource } from "../resources.js";
import { useRoster } from "../roster.js";
import { html, useState } from "../view.js";

const DAY_MS = 86_400_000;
const PERIOD_DAYS = [7, 30, 90];
const OUTCOMES = ["settled", "answered", "closed", "assigned", "waiting"];
const MAX_LISTED_DOCTORS = 10;
const labels = messages.reports;

const sumValues = (values) => values.reduce((total, value) => total + value, 0);
const formatUtcDate = (time) => new Date(time).toISOString().slice(0, 10);

/** Includes the days without a case, which the report omits. */
async function fetchReport(dayCount) {
  const dates = Array.from({ length: dayCount }, (_, index) =>
    formatUtcDate(Date.now() - (dayCount - 1 - index) * DAY_MS),
  );
  const report = await fetchJson("reports/triage", { since: dates[0] });
  const outcomesByDate = new Map(report.days.map(({ date, outcomes }) => [date, outcomes]));
  const days = dates.map((date) => {
    const counts = OUTCOMES.map((outcome) => outcomesByDate.get(date)?.[outcome] ?? 0);
    return { date, counts, total: sumValues(counts) };
  });
  return { ...report, days };
}

export function ReportsScreen() {
  const [period, setPeriod] = useState(String(PERIOD_DAYS[0]));
  const resource = useResource(() => fetchReport(Number(period)), {
    identity: period,
    pollMs: SLOW_POLL_MS,
  });
  const { data: doctors } = useRoster();

  const renderReport = (report) =>
    report.cases
      ? html`<${KeyFigures} report=${report} />
          <${DailyChart} report=${report} />
          <div class="panels">
            <${DoctorTable} loads=${report.doctors} doctors=${doctors} />
            <${UnansweredGroups} groups=${report.unanswered_groups} />
          </div>`
      : html`<${EmptyState}>${labels.empty}<//>`;

  return html`<div class="screen stack">
    <div class="row screen-header">
      <h1>${messages.screens.reports}</h1>
      <${SegmentedControl}
        label=${labels.period}
        options=${Object.fromEntries(PERIOD_DAYS.map((days) => [days, labels.days(days)]))}
        value=${period}
        onChange=${setPeriod}
      />
    </div>
    <${ResourceView} resource=${resource} renderData=${renderReport} />
  </div>`;
}

function KeyFigures({ report }) {
  const times = report.time_to_assignment;
  const figures = [
    [labels.cases, formatNumber(report.cases)],
    [labels.urgent, formatNumber(report.urgent)],
    [
      labels.settledShare,
      report.settled_share === null ? "–" : formatPercent(report.settled_share),
    ],
    [labels.medianTime, times ? formatDuration(times.median_seconds) : "–"],
    [labels.p90Time, times ? formatDuration(times.p90_seconds) : "–"],
  ];
  return html`<dl class="key-figures">
    ${figures.map(
      ([name, value]) =>
        html`<div class="card">
          <dt class="muted">${name}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>`;
}

function DailyChart({ report: { days, outcomes } }) {
  const maxTotal = Math.max(1, ...days.map(({ total }) => total));
  const renderColumn = ({ date, counts, total }) =>
    html`<div class="chart-column" title="${formatDay(date)}: ${total}">
      <div class="chart-bar" style=${{ height: `${(100 * total) / maxTotal}%` }}>
        ${total > 0 && html`<span class="chart-value">${formatNumber(total)}</span>`}
        ${counts.map(
          (count, index) =>
            count > 0 &&
            html`<div class="series ${OUTCOMES[index]}" style=${{ flexGrow: count }} />`,
        )}
      </div>
    </div>`;
  const isDense = days.length > PERIOD_DAYS[0];
  const labelledDays = isDense ? [days[0], days[days.length >> 1], days.at(-1)] : days;

  return html`<section class="card stack">
    <h2>${labels.chartTitle}</h2>
    <ul class="row legend">
      ${OUTCOMES.map(
        (outcome) =>
          html`<li>
            <span class="series ${outcome}" />${messages.case.statuses[outcome]}
            <strong>${formatNumber(outcomes[outcome])}</strong>
          </li>`,
      )}
    </ul>
    <div class="chart ${isDense ? "dense" : ""}" role="img" aria-label=${labels.chartTitle}>
      <div class="chart-columns">${days.map(renderColumn)}</div>
      <div class="chart-axis muted">
        ${labelledDays.map(({ date }) => html`<span>${formatDay(date)}</span>`)}
      </div>
    </div>
    <details>
      <summary>${labels.showTable}</summary>
      <${CountTable}
        headings=${[labels.date, ...OUTCOMES.map((outcome) => messages.case.statuses[outcome])]}
        rows=${days.filter(({ total }) => total).map(({ date, counts }) => [formatDay(date), ...counts])}
      />
    </details>
  </section>`;
}

/** Each of `rows` is a label followed by counts. */
const CountTable = ({ headings, rows }) =>
  html`<div class="table-scroller" tabindex="0">
    <table>
      <thead>
        <tr>
          ${headings.map((heading) => html`<th scope="col">${heading}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          ([label, ...counts]) =>
            html`<tr>
              <th scope="row" dir="auto">${label}</th>
              ${counts.map((count) => html`<td>${formatNumber(count)}</td>`)}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;

const DoctorTable = ({ loads, doctors }) =>
  html`<section class="card stack">
    <h2>${labels.doctorsTitle}</h2>
    <${CountTable}
      headings=${labels.doctorColumns}
      rows=${loads
        .slice(0, MAX_LISTED_DOCTORS)
        .map((load) => [
          formatDoctorName(load.doctor_id, doctors),
          load.open,
          load.answered,
          load.passed,
        ])}
    />
  </section>`;

const UnansweredGroups = ({ groups }) =>
  html`<section class="card stack">
    <h2>${labels.groupsTitle}</h2>
    ${
      groups.length
        ? html`<ul class="question-groups">
            ${groups.map(
              ({ query, cases, case_ids: [caseId] }) =>
                html`<li>
                  <a class="clamped" dir="auto" href=${getCaseUrl(caseId)}>${query}</a>
                  <span class="muted number">${labels.caseCount(cases)}</span>
                </li>`,
            )}
          </ul>`
        : html`<${EmptyState}>${labels.noGroups}<//>`
    }
  </section>`;

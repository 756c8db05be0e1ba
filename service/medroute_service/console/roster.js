// Reads, searches and displays the doctors.

import { fetchJson } from "./api.js";
import { messages } from "./i18n.js";
import { useResource } from "./resources.js";
import { html } from "./view.js";

const ROSTER_POLL_MS = 5000;

async function fetchRoster() {
  const { doctors } = await fetchJson("doctors");
  return new Map(doctors.map((doctor) => [doctor.doctor_id, doctor]));
}

/** The resource's data maps each doctor_id to the doctor. */
export const useRoster = () => useResource(fetchRoster, { pollMs: ROSTER_POLL_MS });

const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

export function filterDoctors(doctors, search) {
  const words = normalizeText(search).split(/\s+/);
  return doctors.filter(({ doctor_id: id, name, department, profile }) => {
    const text = normalizeText([id, name, department, profile].join(" "));
    return words.every((word) => text.includes(word));
  });
}

export const DoctorSummary = ({ doctor: { doctor_id: id, name, department } }) =>
  html`<div class="doctor-summary">
    <strong dir="auto">${name ?? id}</strong>
    <span class="muted"
      ><bdi>${department ?? messages.doctors.noDepartment}</bdi> · <bdi>${id}</bdi></span
    >
  </div>`;

export function DoctorLoad({ doctor: { open_cases, assigned_cases, capacity } }) {
  const caseCount = open_cases + assigned_cases;
  if (capacity === null) return html`<span class="load">${messages.doctors.load(caseCount)}</span>`;
  return html`<span class="load">
    <meter aria-hidden="true" max=${capacity || 1} value=${capacity ? caseCount : 1} />
    ${messages.doctors.loadOfCapacity(caseCount, capacity)}
  </span>`;
}

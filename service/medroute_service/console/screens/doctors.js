// The roster, with each doctor's load and availability.

import { getDoctorPath, sendRequest } from "../api.js";
import {
  Badge,
  Button,
  clampOffset,
  EmptyState,
  ErrorNotice,
  Pager,
  ResourceView,
  SearchInput,
} from "../components.js";
import { formatDateInput, formatZonedTime, timeZone } from "../format.js";
import { messages } from "../i18n.js";
import { useWriter } from "../resources.js";
import { DoctorLoad, DoctorSummary, filterDoctors, useRoster } from "../roster.js";
import { html, useRef, useState } from "../view.js";

const PAGE_SIZE = 50;
const DAY_MS = 86_400_000;
const MAX_ABSENCE_DAYS = 5 * 365;
const labels = messages.doctors;

export function DoctorsScreen() {
  const roster = useRoster();
  const [search, setSearch] = useState("");
  const [requestedOffset, setOffset] = useState(0);
  // Unsaved absences by doctor_id. They are held here, because a search unmounts rows.
  const [drafts, setDrafts] = useState(new Map());

  function renderRoster(doctorsById) {
    const doctors = filterDoctors([...doctorsById.values()], search);
    if (!doctors.length) return html`<${EmptyState}>${labels.noSearchResult}<//>`;
    const offset = clampOffset(requestedOffset, doctors.length, PAGE_SIZE);
    const renderRow = (doctor) =>
      html`<${DoctorRow}
        key=${doctor.doctor_id}
        doctor=${doctor}
        draft=${drafts.get(doctor.doctor_id)}
        onDraft=${(draft) => setDrafts((previous) => new Map(previous).set(doctor.doctor_id, draft))}
      />`;
    return html`<${Pager}
        offset=${offset}
        total=${doctors.length}
        pageSize=${PAGE_SIZE}
        onChange=${setOffset}
      />
      <ul class="card record-list">
        ${doctors.slice(offset, offset + PAGE_SIZE).map(renderRow)}
      </ul>`;
  }

  function handleSearch(text) {
    setSearch(text);
    setOffset(0);
  }

  return html`<div class="screen stack">
    <div class="row screen-header">
      <h1>${messages.screens.doctors}</h1>
      <${SearchInput} label=${labels.search} value=${search} onChange=${handleSearch} />
    </div>
    <${ResourceView} resource=${roster} renderData=${renderRoster} />
  </div>`;
}

function Availability({ doctor: { available, eligible, away_until: awayUntil } }) {
  if (eligible) return html`<${Badge} tone="good">${labels.available}<//>`;
  if (available) return html`<${Badge} tone="warning">${labels.atCapacity}<//>`;
  return html`<${Badge} tone="warning">${labels.away}<//>
    <span>${awayUntil ? labels.until(formatZonedTime(awayUntil)) : labels.noReturnDate}</span>`;
}

function DoctorRow({ doctor, draft, onDraft }) {
  const { runWrite, isPending, error } = useWriter(doctor.etag);
  const rowRef = useRef(null);
  const patchDoctor = (change, etag) =>
    runWrite(() => sendRequest("PATCH", getDoctorPath(doctor.doctor_id), change, etag));

  function openForm() {
    // The draft keeps this etag, so that a colleague's change meanwhile is a conflict.
    const date = doctor.away_until ? formatDateInput(doctor.away_until) : "";
    if (!draft) onDraft({ etag: doctor.etag, date, isOpenEnded: false });
    requestAnimationFrame(() => rowRef.current?.querySelector("input")?.focus());
  }

  function closeForm() {
    onDraft(null);
    if (rowRef.current?.contains(document.activeElement))
      rowRef.current.querySelector("[aria-expanded]").focus();
  }

  async function saveAbsence() {
    const awayUntil = draft.isOpenEnded ? null : new Date(`${draft.date}T00:00`).toISOString();
    const change = { available: false, away_until: awayUntil };
    const writeError = await patchDoctor(change, draft.etag ?? doctor.etag);
    if (!writeError) closeForm();
    else if (writeError.status === 412) onDraft({ ...draft, etag: null }); // The user has been told.
  }

  return html`<li class="doctor-row" ref=${rowRef}>
    <div>
      <${DoctorSummary} doctor=${doctor} />
      <p class="muted clamped" dir="auto">${doctor.profile}</p>
    </div>
    <div class="row availability"><${Availability} doctor=${doctor} /></div>
    <${DoctorLoad} doctor=${doctor} />
    <div class="row doctor-actions">
      ${
        !doctor.available &&
        html`<${Button}
          isBusy=${isPending}
          onClick=${() => patchDoctor({ available: true }, doctor.etag)}
          >${labels.setAvailable}<//
        >`
      }
      <${Button} aria-expanded=${String(Boolean(draft))} onClick=${openForm}
        >${doctor.available ? labels.setAway : labels.changeDate}<//
      >
    </div>
    ${
      draft &&
      html`<${AbsenceForm}
        draft=${draft}
        isBusy=${isPending}
        onChange=${onDraft}
        onSave=${saveAbsence}
        onCancel=${closeForm}
      />`
    }
    <${ErrorNotice} error=${error} />
  </li>`;
}

/** The browser refuses a missing, partial or distant date, so no typo means "no return date". */
function AbsenceForm({ draft, isBusy, onChange, onSave, onCancel }) {
  function handleSubmit(event) {
    event.preventDefault();
    onSave();
  }

  return html`<form class="row absence-form" onSubmit=${handleSubmit}>
    <label class="row">
      ${labels.returnDate(timeZone)}
      <input
        type="date"
        required
        disabled=${draft.isOpenEnded}
        min=${formatDateInput(Date.now() + DAY_MS)}
        max=${formatDateInput(Date.now() + MAX_ABSENCE_DAYS * DAY_MS)}
        value=${draft.date}
        onInput=${(event) => onChange({ ...draft, date: event.target.value })}
      />
    </label>
    <label class="row">
      <input
        type="checkbox"
        checked=${draft.isOpenEnded}
        onChange=${(event) => onChange({ ...draft, isOpenEnded: event.target.checked })}
      />
      ${labels.noReturnDate}
    </label>
    <div class="row push">
      <${Button} type="submit" class="primary" isBusy=${isBusy}>${labels.save}<//>
      <${Button} class="quiet" onClick=${onCancel}>${labels.cancel}<//>
    </div>
  </form>`;
}

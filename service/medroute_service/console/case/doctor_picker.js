// The suggested doctors, and a search among all eligible doctors.

import { Badge, Button, EmptyState, Notice, ResourceView, SearchInput } from "../components.js";
import { messages } from "../i18n.js";
import { DoctorLoad, DoctorSummary, filterDoctors } from "../roster.js";
import { html, useState } from "../view.js";

const MAX_SEARCH_RESULTS = 20;
const TONE_BY_FIT = { best: "good", good: "good", possible: "neutral", weak: "outline" };
const labels = messages.picker;

export function DoctorPicker({ suggestions, doctors, assignedId, isBusy, onAssign, onUnassign }) {
  const [search, setSearch] = useState("");

  function renderDoctor({ doctor, fit, evidence }) {
    const isAssigned = doctor.doctor_id === assignedId;
    const name = doctor.name ?? doctor.doctor_id;
    return html`<li key=${doctor.doctor_id} class="candidate ${isAssigned ? "assigned" : ""}">
      <${DoctorSummary} doctor=${doctor} />
      <${Button}
        aria-label=${(isAssigned ? labels.unassignFrom : messages.case.assignTo)(name)}
        isBusy=${isBusy}
        onClick=${isAssigned ? onUnassign : () => onAssign(doctor.doctor_id)}
        >${isAssigned ? labels.unassign : labels.assign}<//
      >
      <div class="row">
        ${isAssigned && html`<${Badge} tone="info">${messages.case.statuses.assigned}<//>`}
        ${fit && html`<${Badge} tone=${TONE_BY_FIT[fit]}>${labels.fits[fit]}<//>`}
        ${doctor.available === false && html`<${Badge} tone="warning">${messages.doctors.away}<//>`}
        ${"capacity" in doctor && html`<${DoctorLoad} doctor=${doctor} />`}
      </div>
      ${
        evidence &&
        html`<p class="muted evidence" title=${evidence.question}>
          ${labels.evidence} <bdi>${evidence.question}</bdi>
        </p>`
      }
    </li>`;
  }

  function renderSearchResults() {
    const matchingDoctors = filterDoctors([...doctors.values()], search).filter(
      (doctor) => doctor.eligible || doctor.doctor_id === assignedId,
    );
    if (!matchingDoctors.length) return html`<${EmptyState}>${labels.noSearchResult}<//>`;
    const hiddenCount = matchingDoctors.length - MAX_SEARCH_RESULTS;
    return html`<ul>
        ${matchingDoctors.slice(0, MAX_SEARCH_RESULTS).map((doctor) => renderDoctor({ doctor }))}
      </ul>
      ${hiddenCount > 0 && html`<p class="muted">${labels.moreResults(hiddenCount)}</p>`}`;
  }

  function renderSuggestions(candidates) {
    const isAssigneeMissing = assignedId && !candidates.some((row) => row.doctorId === assignedId);
    const assignee = { doctor: doctors.get(assignedId) ?? { doctor_id: assignedId } };
    const needsTriage = !assignedId && candidates.every(({ fit }) => fit === "weak");
    return html`${
        needsTriage &&
        html`<${Notice} tone="warning"
          >${candidates.length ? labels.noFit : labels.noneEligible}<//
        >`
      }
      <ul>
        ${(isAssigneeMissing ? [assignee, ...candidates] : candidates).map(renderDoctor)}
      </ul>`;
  }

  return html`<section class="card stack compact doctor-picker">
    <div class="row">
      <h3>${messages.screens.doctors}</h3>
      <${SearchInput} label=${labels.search} value=${search} onChange=${setSearch} />
    </div>
    ${
      search.trim()
        ? renderSearchResults()
        : html`<${ResourceView} resource=${suggestions} renderData=${renderSuggestions} />`
    }
  </section>`;
}

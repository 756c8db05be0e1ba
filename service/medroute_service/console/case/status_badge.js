import { Badge } from "../components.js";
import { formatDoctorName } from "../format.js";
import { messages } from "../i18n.js";
import { html } from "../view.js";

/** `record` is null for a pasted question that is not stored. */
export function StatusBadge({ record, doctors }) {
  const labels = messages.case.statuses;
  if (record?.status !== "assigned")
    return html`<${Badge} tone="outline"
      >${labels[record?.outcome ?? record?.status ?? "draft"]}<//
    >`;
  const doctorName = formatDoctorName(record.doctor_id, doctors);
  return html`<${Badge} tone="info">${messages.case.assignedTo(doctorName)}<//>`;
}

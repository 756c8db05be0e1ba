// The writes to a case. Each is conditional on the version that the user sees.

import { getCasePath, RequestError, sendRequest } from "../api.js";

/** `record` is null if the case is not stored yet. */
export function createCaseEditor(caseId, record, query) {
  const casePath = getCasePath(caseId);
  const storeCase = () => sendRequest("PUT", casePath, { query });

  async function patchCase(change) {
    const current = record ?? (await storeCase());
    const wasHandledByColleague = !record && current.status !== "waiting";
    if (wasHandledByColleague) throw new RequestError(412);
    await sendRequest("PATCH", casePath, change, current.etag);
  }

  // A question has one `chosen` record, which is training data. Its failure does not undo a PATCH.
  const recordChoice = (doctorId) =>
    sendRequest("POST", "feedback", { kind: "chosen", query, doctor_id: doctorId });
  const ignoreError = () => {};

  return {
    storeCase,
    settleCase: (consultationId) =>
      patchCase({ outcome: "settled", consultation_id: consultationId }),
    closeCase: (outcome) => patchCase({ outcome }),
    async assignCase(doctorId) {
      await patchCase({ doctor_id: doctorId });
      await recordChoice(doctorId).catch(ignoreError);
    },
    async unassignCase() {
      await patchCase({ doctor_id: null });
      // The POST is idempotent, and returns the id of the record to delete.
      await recordChoice(record.doctor_id)
        .then(({ id }) => sendRequest("DELETE", `feedback/${id}`))
        .catch(ignoreError);
    },
  };
}

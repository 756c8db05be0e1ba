// Reads the matches and the doctors for a case's question.

import { fetchOptional, getConsultationPath, sendRequest } from "../api.js";
import { SLOW_POLL_MS, useResource } from "../resources.js";

export const MASK_PLACEHOLDER = /\[(name|address|date|phone|email|id|link|handle)\]/;
const SUGGESTION_COUNT = 5;
const MIN_GOOD_FIT_RATIO = 0.5;
const MIN_POSSIBLE_FIT_RATIO = 0.1;

/**
 * A stored question is masked, so it can look identical to a match that differs in a masked word.
 * Only the verdict at intake saw that word, so a match is no better than it until staff say Same.
 */
function limitMaskedVerdict(match, record) {
  const isConfirmed = record.verdict === "duplicate" || match.feedback?.kind === "same";
  if (!match.duplicate || isConfirmed || !MASK_PLACEHOLDER.test(record.query)) return match;
  return { ...match, duplicate: false, verdict: "likely", cautions: ["masked_detail"] };
}

/** `storedRecord` is the case whose masked text `query` is, or null for pasted text. */
export function useMatches(query, storedRecord) {
  const fetchMatches = () => sendRequest("POST", "similar-questions", { query });
  const resource = useResource(fetchMatches, { identity: query, pollMs: SLOW_POLL_MS });
  if (!resource.data || !storedRecord) return resource;
  const matches = resource.data.matches.map((match) => limitMaskedVerdict(match, storedRecord));
  return { ...resource, data: { ...resource.data, matches } };
}

/** A score is low when many doctors suit, so the fit depends on its ratio to the best score. */
function classifyFit(index, { doctors, needs_triage: needsTriage }) {
  const ratio = doctors[index].score / doctors[0].score;
  const { department } = doctors[index];
  const isInBestDepartment = department && department === doctors[0].department;
  if (needsTriage) return "weak";
  if (index === 0) return "best";
  if (ratio >= MIN_GOOD_FIT_RATIO) return "good";
  return ratio >= MIN_POSSIBLE_FIT_RATIO || isInBestDepartment ? "possible" : "weak";
}

async function fetchSuggestions(request) {
  const recommendation = await sendRequest("POST", "recommend", request);
  const describeDoctor = async ({ doctor_id: doctorId, evidence: [nearest] }, index) => ({
    doctorId,
    fit: classifyFit(index, recommendation),
    evidence: nearest && (await fetchOptional(getConsultationPath(nearest.consultation_id))),
  });
  const suggestions = await Promise.all(recommendation.doctors.map(describeDoctor));
  return suggestions.sort((first, second) => (first.fit === "weak") - (second.fit === "weak"));
}

/** The suggestions follow `doctors`: one who becomes ineligible is removed, and then replaced. */
export function useSuggestions(query, record, doctors) {
  const request = {
    query,
    top_k: SUGGESTION_COUNT,
    department: record?.department ?? null,
    exclude_doctor_ids: record?.passed_doctor_ids ?? [],
  };
  const ineligibleIds = [...doctors.keys()].filter((id) => !doctors.get(id).eligible);
  const resource = useResource(() => fetchSuggestions(request), {
    identity: JSON.stringify(request),
    parameters: [JSON.stringify(ineligibleIds)],
    pollMs: SLOW_POLL_MS,
  });
  const data = resource.data
    ?.map((suggestion) => ({ ...suggestion, doctor: doctors.get(suggestion.doctorId) }))
    .filter(({ doctor }) => doctor?.eligible);
  return { ...resource, data };
}

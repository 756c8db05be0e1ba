// Searches the retired answers, and restores them.

import { fetchJson, fetchOptional, getConsultationPath, sendRequest } from "../api.js";
import {
  Button,
  clampOffset,
  EmptyState,
  ErrorNotice,
  Pager,
  ResourceView,
  SearchInput,
} from "../components.js";
import { messages } from "../i18n.js";
import { SLOW_POLL_MS, useResource, useWriter } from "../resources.js";
import { html, useEffect, useState } from "../view.js";

const PAGE_SIZE = 10;
const SEARCH_DEBOUNCE_MS = 200;
const labels = messages.retired;

async function fetchPage(search, offset) {
  const { consultation_ids: ids, total } = await fetchJson("retired", {
    search,
    offset,
    limit: PAGE_SIZE,
  });
  if (offset && offset >= total) return fetchPage(search, clampOffset(offset, total, PAGE_SIZE));
  const consultations = await Promise.all(ids.map((id) => fetchOptional(getConsultationPath(id))));
  return { consultations: consultations.filter(Boolean), search, offset, total };
}

export function RetiredScreen() {
  const [searchText, setSearchText] = useState("");
  const [request, setRequest] = useState({ search: "", offset: 0 });
  const page = useResource(() => fetchPage(request.search, request.offset), {
    parameters: [request],
    pollMs: SLOW_POLL_MS,
  });
  useEffect(() => {
    if (searchText === request.search) return;
    const timer = setTimeout(setRequest, SEARCH_DEBOUNCE_MS, { search: searchText, offset: 0 });
    return () => clearTimeout(timer);
  }, [searchText]);

  const renderPage = ({ consultations, search, offset, total }) =>
    total
      ? html`<${Pager}
            offset=${offset}
            total=${total}
            pageSize=${PAGE_SIZE}
            onChange=${(nextOffset) => setRequest({ search, offset: nextOffset })}
          />
          <ul class="card record-list">
            ${consultations.map(
              (record) =>
                html`<${RetiredRow} key=${record.consultation_id} consultation=${record} />`,
            )}
          </ul>`
      : html`<${EmptyState}>${search ? labels.noSearchResult : labels.empty}<//>`;

  return html`<div class="screen stack">
    <div class="row screen-header">
      <h1>${labels.title}</h1>
      <${SearchInput} label=${labels.search} value=${searchText} onChange=${setSearchText} />
    </div>
    <${ResourceView} resource=${page} renderData=${renderPage} />
  </div>`;
}

function RetiredRow({ consultation: { consultation_id: id, question, answer } }) {
  const { runWrite, isPending, error } = useWriter();
  const restoreAnswer = () =>
    runWrite(() => sendRequest("PATCH", getConsultationPath(id), { retired: false }));
  return html`<li class="stack compact">
    <p class="matched-question" dir="auto" tabindex="0">${question}</p>
    <p class="answer" dir="auto" tabindex="0">${answer}</p>
    <div class="row">
      <${Button} isBusy=${isPending} onClick=${restoreAnswer}>${labels.restore}<//>
      <bdi class="muted push">${id}</bdi>
    </div>
    <${ErrorNotice} error=${error} />
  </li>`;
}

// HTTP client. Paths are relative, so the console also works under a proxy's path prefix.

const STORAGE_KEY = "medroute-key";
const REQUEST_TIMEOUT_MS = 30_000;

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);
export const setApiKey = (apiKey) => sessionStorage.setItem(STORAGE_KEY, apiKey);
export const clearApiKey = () => sessionStorage.removeItem(STORAGE_KEY);

/** Dispatches "unauthorized" when the service rejects the current key. */
export const authEvents = new EventTarget();

/** `status` is undefined if no response arrived. */
export class RequestError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** With `etag`, the request fails with status 412 if the record has changed. */
export async function sendRequest(method, path, body, etag) {
  const apiKey = getApiKey();
  const headers = { "Content-Type": "application/json" };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  if (etag) headers["If-Match"] = etag;
  let response;
  try {
    response = await fetch(path, {
      method,
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    if (response.ok) return response.status === 204 ? null : await response.json();
  } catch {
    throw new RequestError();
  }
  if (response.status === 401 && apiKey === getApiKey())
    authEvents.dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new RequestError(response.status, problem.detail ?? `HTTP ${response.status}`);
}

export const fetchJson = (path, parameters) =>
  sendRequest("GET", parameters ? `${path}?${new URLSearchParams(parameters)}` : path);

/** Resolves to null if the record does not exist. */
export const fetchOptional = (path) =>
  fetchJson(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const getCasePath = (id) => `cases/${encodeURIComponent(id)}`;
export const getDoctorPath = (id) => `doctors/${encodeURIComponent(id)}`;
export const getConsultationPath = (id) => `consultations/${encodeURIComponent(id)}`;

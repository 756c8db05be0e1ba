// The service owns all shared state. A screen only reads it, and reads it again after each write.

import { useLayoutEffect, useMemo, useRef, useState } from "./view.js";

export const FAST_POLL_MS = 3000;
export const SLOW_POLL_MS = 30_000;

const activeReloaders = new Set();

/** Resolves when every resource on the screen has been read again. */
export const reloadResources = () => Promise.all([...activeReloaders].map((reload) => reload()));

addEventListener("online", reloadResources);
document.addEventListener("visibilitychange", () => document.hidden || reloadResources());

/**
 * Returns `{data, error}` from `fetchData`, which is polled while the tab is visible. `data` is
 * undefined until the first response for `identity`, and survives a failed poll. A change of
 * `parameters` reloads it but keeps the previous data meanwhile.
 */
export function useResource(fetchData, { identity, parameters = [], pollMs = FAST_POLL_MS } = {}) {
  const [result, setResult] = useState({});
  useLayoutEffect(() => {
    let timer;
    let latestRequest;

    function reload() {
      clearTimeout(timer);
      const request = fetchData().then(
        (data) => applyResponse({ data }),
        (error) => applyResponse({ error }),
      );
      function applyResponse(response) {
        if (request !== latestRequest) return latestRequest;
        setResult((previous) => ({
          identity,
          data: previous.identity === identity ? previous.data : undefined,
          ...response,
        }));
        timer = setTimeout(
          () => document.hidden || reload(),
          response.error ? FAST_POLL_MS : pollMs,
        );
      }
      return (latestRequest = request);
    }

    activeReloaders.add(reload);
    reload();
    return () => {
      activeReloaders.delete(reload);
      clearTimeout(timer);
      latestRequest = undefined;
    };
  }, [identity, ...parameters]);
  return result.identity === identity ? result : {};
}

/**
 * Runs one write at a time. `error` is that of the last write, until the next write starts or
 * `version`, which identifies the state of the written record, changes.
 */
export function useWriter(version) {
  const [state, setState] = useState({ isPending: false });
  const pendingWriteRef = useRef(null); // `state` is updated only by the next render.
  const versionAtError = useMemo(() => version, [state.error]);

  async function performWrite(sendRequests) {
    setState({ isPending: true });
    let error;
    await sendRequests().catch((reason) => (error = reason));
    // Without a response, the reload would only wait for another timeout.
    if (!error || error.status) await reloadResources();
    pendingWriteRef.current = null;
    setState({ isPending: false, error });
    return error;
  }

  /** Resolves to the error, or to undefined on success. A call during a write only joins it. */
  const runWrite = (sendRequests) => (pendingWriteRef.current ??= performWrite(sendRequests));
  const getPendingWrite = () => pendingWriteRef.current;
  const error = versionAtError === version ? state.error : undefined;
  return { runWrite, getPendingWrite, isPending: state.isPending, error };
}

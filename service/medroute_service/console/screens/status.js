// The state of the index, its builds and the store.

import { Notice } from "../components.js";
import { formatAge, formatDate, formatNumber, formatPercent } from "../format.js";
import { messages } from "../i18n.js";
import { html } from "../view.js";

const MAX_SNAPSHOT_AGE_MS = 2 * 86_400_000;
const labels = messages.status;

function listWarnings(info) {
  const { last_build: build, index_version: servedVersion } = info;
  const warnings = labels.warnings;
  // A version starts with its build time, so a greater one is newer.
  const rolledBackVersion = info.rolled_back_versions.find((version) => version > servedVersion);
  const failingTasks = info.failing_tasks.filter((task) => task !== "store"); // See ServiceAlert.
  return [
    ["refused", "failed"].includes(build?.outcome) &&
      warnings[build.outcome](build.reason ?? labels.unknownReason),
    rolledBackVersion && warnings.rolledBack(rolledBackVersion),
    info.active_version &&
      info.active_version !== servedVersion &&
      warnings.inactiveSnapshot(info.active_version),
    failingTasks.length && warnings.failingTasks(failingTasks.join(", ")),
    Date.now() - new Date(info.built_at) > MAX_SNAPSHOT_AGE_MS && warnings.oldSnapshot,
    info.skipped_rows && warnings.skippedRows(formatNumber(info.skipped_rows)),
    !info.masked && warnings.unmasked,
  ].filter(Boolean);
}

export function StatusScreen({ info }) {
  const { last_build: build } = info;
  const metrics = { ...info.training_quality, ...info.quality };
  const formatMetric = (name) => {
    if (!(name in metrics)) return labels.notMeasured;
    return name.endsWith("_mrr") ? metrics[name].toFixed(2) : formatPercent(metrics[name]);
  };

  const indexRows = {
    built: formatAge(info.built_at),
    newestQuestion: info.newest_consultation ? formatDate(info.newest_consultation) : labels.none,
    lastBuild: build ? `${labels.outcomes[build.outcome]} · ${formatAge(build.at)}` : labels.none,
    snapshot: html`<code>${info.index_version}</code>`,
    device: info.device === "cuda" ? "GPU" : "CPU",
    store: info.failing_tasks.includes("store") ? labels.unreachable : labels.connected,
    lastBackup: info.last_backup_at ? formatAge(info.last_backup_at) : labels.none,
  };
  const mapKeys = (group, getValue) =>
    Object.fromEntries(Object.keys(labels.rows[group]).map((name) => [name, getValue(name)]));

  return html`<div class="screen stack">
    <h1>${messages.screens.status}</h1>
    ${listWarnings(info).map((text) => html`<${Notice} tone="warning">${text}<//>`)}
    <div class="panels">
      <${Panel} group="index" values=${indexRows} />
      <${Panel} group="size" values=${mapKeys("size", (name) => formatNumber(info[name]))} />
      <${Panel} group="snapshotQuality" values=${mapKeys("snapshotQuality", formatMetric)} />
      <${Panel} group="trainingQuality" values=${mapKeys("trainingQuality", formatMetric)} />
    </div>
  </div>`;
}

const Panel = ({ group, values }) =>
  html`<section class="card stack compact">
    <h2>${labels.titles[group]}</h2>
    <dl class="facts">
      ${Object.entries(values).map(
        ([name, value]) =>
          html`<div>
            <dt>${labels.rows[group][name]}</dt>
            <dd>${value}</dd>
          </div>`,
      )}
    </dl>
  </section>`;

// Display formats for times, numbers and errors, in the interface's locale.

import { locale, messages } from "./i18n.js";

const SECONDS_PER_UNIT = { day: 86_400, hour: 3600, minute: 60, second: 1 };
// The month's name, because the order of a numeric day and month is ambiguous.
const DAY_OPTIONS = { day: "numeric", month: "short" };
const DATE_OPTIONS = { ...DAY_OPTIONS, year: "numeric" };

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const formatNumber = (value) => value.toLocaleString(locale);

export const formatPercent = (fraction) => fraction.toLocaleString(locale, { style: "percent" });

/** These two format the date as it is written in `isoTime`, whatever the browser's time zone. */
export const formatDate = (isoTime, options = DATE_OPTIONS) =>
  new Date(`${isoTime.slice(0, 10)}T00:00`).toLocaleDateString(locale, options);

export const formatDay = (isoTime) => formatDate(isoTime, DAY_OPTIONS);

export const formatZonedTime = (time) =>
  new Date(time).toLocaleString(locale, {
    ...DATE_OPTIONS,
    hour: "2-digit",
    minute: "2-digit",
    timeZoneName: "short",
  });

export function formatDuration(seconds) {
  const [unit, unitSeconds] = Object.entries(SECONDS_PER_UNIT).find(
    ([name, length]) => seconds >= length || name === "second",
  );
  return Math.floor(seconds / unitSeconds).toLocaleString(locale, { style: "unit", unit });
}

export function formatAge(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  return seconds < 60 ? messages.common.justNow : messages.common.ago(formatDuration(seconds));
}

/** Returns the value of an `<input type="date">` for `time`, in the browser's time zone. */
export function formatDateInput(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

export function formatError({ status, message }) {
  if (status === 412) return messages.errors.conflict;
  if (!status) return messages.errors.unreachable;
  return (status >= 500 ? messages.errors.unavailable : messages.errors.refused)(message);
}

export const formatDoctorName = (doctorId, doctors) => doctors?.get(doctorId)?.name ?? doctorId;

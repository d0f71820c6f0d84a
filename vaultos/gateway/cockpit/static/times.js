// Shows a time as the server wrote it, in the vault's zone, wherever the browser is.

const written = (iso, options) =>
  new Date(`${iso.slice(0, 10)}T${iso.slice(11, 16) || "00:00"}Z`).toLocaleString(undefined, {
    ...options,
    timeZone: "UTC",
  });

export const timeOf = (iso) => written(iso, { timeStyle: "short" });

export const longDate = (iso) => written(iso, { weekday: "long", day: "numeric", month: "long" });

/** Such as "Fri 8 Jan", with the year unless that is the year of `today`. */
export function shortDate(iso, today = new Date().toISOString()) {
  const year = iso.slice(0, 4) === today.slice(0, 4) ? undefined : "numeric";
  return written(iso, { weekday: "short", day: "numeric", month: "short", year });
}

// Results as table rows, with their labels.
import { address } from "./api.js";
import { badge, h, table } from "./dom.js";
import { figure, interval, percent, times, when } from "./format.js";

export const problemAddress = (row) => address("/problem", { problem: row.problem, device: row.device });

/** What it means that a custom kernel had no reference. */
export const WITHOUT_REFERENCE = {
  majority: "No reference: most configurations agree with it, but they could all be wrong",
  first: "No reference: it was compared only with the first configuration that ran. Tune it again",
  none: "No reference: its outputs were compared with nothing",
};

export function labels(row) {
  return [
    row.replayed && badge("replayed", "other", "Played from a recording, not measured here"),
    row.stale && badge("stale", "warning", "Measured with other source, compiler, driver or timing method. `warptune tune --stale` measures it again"),
    row.timing_method === "chained" && badge("chained", "warning", "Timed back to back with itself, so its times cannot be compared with newer ones"),
    row.shipped && badge("shipped", "", "It came with warptune, and was not measured by this server"),
    row.imported_by && badge("imported", "other", `Measured elsewhere, and imported by ${row.imported_by}`),
    !row.has_reference && badge("unchecked", "warning", WITHOUT_REFERENCE[row.reference]),
    row.disturbed && badge("disturbed", "warning", "The GPU was shared or throttled, so the times may be too long"),
    row.cut_short && badge("cut short", "warning", "The search was stopped, and this is the best that it had found"),
    row.objective === "energy" && badge("least energy", "other", "Tuned for joules, not for time"),
  ];
}

export function problemCell(row) {
  const remarks = [row.name && h("span", { class: "note" }, row.name), labels(row)];
  return [h("a", { class: "problem", href: problemAddress(row) }, row.problem), h("div", { class: "labels" }, remarks.flat().filter(Boolean))];
}

export function ratioCell(row) {
  return h("span", { class: row.loses ? "bad" : row.ratio >= 1.02 ? "good" : null }, times(row.ratio));
}

const COLUMNS = [
  { key: "problem", title: "Problem", class: "wide", cell: problemCell },
  { key: "time_us", title: "Time, µs", class: "number", cell: (row) => [figure(row.time_us), h("small", { title: "95% interval" }, interval(row))] },
  { key: "ratio", title: "Own vs library", class: "number", cell: ratioCell },
  { key: "tflops", title: "TFLOP/s", class: "number", cell: (row) => figure(row.tflops) },
  { key: "gb_per_s", title: "GB/s", class: "number", cell: (row) => figure(row.gb_per_s) },
  { key: "share_of_limit", title: "Of the limit", class: "number", cell: (row) => percent(row.share_of_limit) },
  { key: "family", title: "Winner", class: "word", cell: (row) => row.family },
  { key: "device", title: "Device", class: "word", cell: (row) => row.device },
  { key: "measured_at", title: "Measured", class: "word", cell: (row) => when(row.measured_at) },
];

/** With `sortAddress(key)`, the titles are links that sort. "-KEY" descends. */
export function resultTable(rows, sort, sortAddress) {
  const sortable = (column) => ({
    ...column,
    title: h("a", { href: sortAddress(sort === column.key ? `-${column.key}` : column.key) }, column.title),
    sorted: sort === column.key ? "ascending" : sort === `-${column.key}` ? "descending" : null,
  });
  return table("Results", sortAddress ? COLUMNS.map(sortable) : COLUMNS, rows);
}

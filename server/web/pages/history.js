// Every result that a problem has had on a device.
import { address } from "./api.js";
import { axis, pointChart, series } from "./plot.js";
import { badge, card, h, note, table } from "./dom.js";
import { change, figure, interval, micros, times, when } from "./format.js";
import { labels } from "./result-table.js";

export function historyCard({ history, result, search_count: count }) {
  const href = (row) => address("/problem", { problem: row.problem, device: row.device, ...(row.shipped ? { shipped: 1 } : { result: row.result_id }) });
  const timedLike = (row) => history.filter((other) => other.timing_method === row.timing_method);
  const before = (row) => timedLike(row)[timedLike(row).indexOf(row) + 1];
  const oldestFirst = timedLike(history.find((row) => row.timing_method === result.timing_method) ?? history[0]).reverse();
  const line = (key) => oldestFirst.map((row, n) => ({ x: n + 1, y: row[key], tip: `${when(row.measured_at)}: ${micros(row[key])}`, href: href(row) })).filter((point) => point.y);
  const datasets = (colours) => [series("own", colours.own, line("own_time_us")), series("library", colours.library, line("library_time_us"))].filter((set) => set.data.length);
  const scales = { x: axis("searches, oldest first", { type: "linear", ticks: { precision: 0 } }), y: axis("µs", { grace: "20%" }) };
  return card("History", null,
    oldestFirst.length > 2 && pointChart("The time of each search", "line", datasets, scales, "low"),
    table("History", [
      { title: "Measured", class: "word", cell: (row) => [h("a", { href: href(row) }, when(row.measured_at)), " ", history.length > 1 && row.result_id === result.result_id && badge("shown", "active")] },
      { title: "µs", class: "number", cell: (row) => figure(row.time_us) },
      { title: "Change", class: "number", cell: (row) => before(row) && change(row.time_us / before(row).time_us) },
      { title: "95% interval", class: "number", cell: interval },
      { title: "Own vs library", class: "number", cell: (row) => times(row.ratio) },
      { title: "Winner", class: "word", cell: (row) => row.family },
      { title: "Revision", class: "word config", cell: (row) => row.revision.slice(0, 8) },
      { title: "Driver", class: "word", cell: (row) => row.driver },
      { title: "Compiler", class: "word", cell: (row) => row.compiler },
      { title: "Labels", cell: (row) => h("div", { class: "labels" }, labels(row)) },
    ], history),
    count > history.length && note(`These are the last ${history.length} of ${count} searches. The SQL view \`trials\` has all.`));
}

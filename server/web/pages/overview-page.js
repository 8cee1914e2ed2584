// The first page.
import { address, get } from "./api.js";
import { axis, chart } from "./plot.js";
import { badge, card, columns, download, empty, field, figures, h, heading, note, select, table } from "./dom.js";
import { counted, percent, times, whole } from "./format.js";
import { jobsPause, jobTable } from "./job-table.js";
import { live } from "./live.js";
import { problemCell, ratioCell } from "./result-table.js";

function spreadChart({ edges, counts }) {
  const labels = counts.map((_, n) => (n === 0 ? `< ${edges[0]}` : n === edges.length ? `≥ ${edges.at(-1)}` : `${edges[n - 1]}–${edges[n]}`));
  const words = labels.map((label, n) => `${label}: ${counts[n]}`).join(", ");
  return chart(`Problems by speed-up. ${words}`, (colours) => ({
    type: "bar",
    data: { labels, datasets: [{ label: "problems", data: counts, borderRadius: 3, backgroundColor: counts.map((_, n) => (edges[n] <= 1 ? colours.library : colours.own)) }] },
    options: {
      plugins: { legend: { display: false } },
      scales: { x: axis("library's time over the own kernel's", { grid: { display: false } }), y: axis("problems", { ticks: { precision: 0 } }) },
    },
  }), "grows");
}

function losersCard(view, query) {
  const all = view.losing > 0 && h("a", { href: address("/results", { ...query, only: "losing", sort: "ratio" }) }, `All ${whole(view.losing)}`);
  const list = [{ title: "Problem", class: "wide", cell: problemCell }, { title: "Own vs library", class: "number", cell: ratioCell }];
  return card("Where the library wins", all,
    view.losing ? table("Problems that lose", list, view.losers) : empty("No own kernel is clearly slower than the library."));
}

function missesCard({ misses }) {
  const form = (some) => address("/jobs", { problems: some.map((miss) => miss.problem).join("\n"), device: some[0].device });
  const list = [
    { title: "Problem", class: "wide", cell: (miss) => h("a", { class: "problem", href: form([miss]) }, miss.problem) },
    { title: "Lookups", class: "number", cell: (miss) => whole(miss.count) },
    { title: "Device", class: "word", cell: (miss) => miss.device },
  ];
  const all = misses.length > 0 && h("a", { href: form(misses.filter((miss) => miss.device === misses[0].device)) }, "Tune them");
  return card("Asked for, and not tuned", all,
    misses.length ? table("Problems that clients asked for", list, misses) : empty("No client has asked for a problem that is not tuned."));
}

function devicesCard(view) {
  const name = (device) => [device.name, " ", device.is_default && badge("default"), device.name.startsWith("replay:") && badge("replayed", "other")];
  const results = (device) => (device.results ? h("a", { href: address("/results", { device: device.name }) }, whole(device.results)) : "0");
  const list = [
    { title: "Device", class: "word", cell: name },
    { title: "Results", class: "number", cell: results },
    { title: "GPUs here", class: "number", cell: (device) => device.gpus },
    { title: "Product", class: "word", cell: (device) => `${device.product ?? ""} (sm_${device.architecture})` },
    { title: "SMs", class: "number", cell: (device) => device.sm_count },
    { title: "GiB", class: "number", cell: (device) => Math.floor(device.memory_bytes / 2 ** 30) },
    { title: "Driver", class: "word", cell: (device) => device.driver },
  ];
  return card("Devices", null,
    table("Devices", list, view.devices.filter((device) => device.results || device.gpus || device.is_default)),
    view.no_gpu_reason && note(`This server has no GPU: ${view.no_gpu_reason}`));
}

function liveJobs() {
  const render = (jobs) => card("Live jobs", h("a", { href: "/jobs" }, "All jobs"),
    jobs.live.length ? jobTable(jobs.live) : empty("Nothing is running. ", h("a", { href: "/jobs" }, "Tune a problem"), "."));
  return live(() => get("jobs"), render, jobsPause);
}

export async function overviewPage(asked) {
  const [view, jobs] = await Promise.all([get("overview", asked), liveJobs()]);
  const { device, ratio, share_of_limit: share } = view;
  const query = { ...asked, device };
  const link = (count, only) => h("a", { href: address("/results", { ...query, only }) }, whole(count));
  const basis = ({ count }) => `median of ${counted(count, view.are_all_stale ? "stale result" : "current result")}`;
  return [
    heading("h1", [device ? `Overview of ${device} ` : "Overview", device.startsWith("replay:") && badge("replayed", "other")], download(address("/results.csv", query))),
    view.choices.length > 1 && h("form", { class: "card filters" },
      field("Device", select({ name: "device" }, view.choices, device)),
      h("button", { class: "primary" }, "Show")),
    figures(
      ["Results", link(view.results), view.shipped ? `${whole(view.shipped)} came with warptune` : "none came with warptune"],
      ["Own vs library", times(ratio.median), basis(ratio)],
      ["Of the limit", percent(share.median), basis(share)],
      ["Library wins", link(view.losing, "losing"), "beyond both intervals"],
      ["Stale", link(view.stale, "stale"), "outdated or disturbed"]),
    columns(
      card("Speed-up over the library", null, ratio.count ? spreadChart(view.spread) : empty("No problem has raced the library yet. Tune a gemm or a conv.")),
      losersCard(view, query)),
    jobs,
    missesCard(view),
    devicesCard(view),
  ];
}

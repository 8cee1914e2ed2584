// Two jobs or two devices, with a verdict on each problem.
import { address, get } from "./api.js";
import { badge, download, empty, failure, field, figures, h, heading, note, select, table } from "./dom.js";
import { change, figure, interval, NONE, whole } from "./format.js";
import { pager } from "./pager.js";

const VERDICT_KINDS = { faster: "good", slower: "bad", "timed differently": "warning" };

async function sidesForm(query) {
  const [{ devices }, { rows: jobs }] = await Promise.all([get("results"), get("jobs")]);
  const submit = (event) => {
    event.preventDefault();
    location.assign(address("/compare", Object.fromEntries(new FormData(event.target))));
  };
  const text = (name, more) => h("input", { name, value: query[name], autocapitalize: "off", ...more });
  const side = (name) => text(name, { list: "sides", required: true, placeholder: "A job's number or a device" });
  return h("form", { class: "card filters", submit },
    field("A", side("a")),
    field("B", side("b")),
    h("datalist", { id: "sides" }, devices.map((value) => h("option", { value })), jobs.map((job) => h("option", { value: job.id }, `${job.kind} on ${job.device}`))),
    field("Search", text("q", { type: "search", placeholder: "Words of a problem or name" })),
    field("Times of", select({ name: "own" }, [["", "the winners"], ["1", "the own kernels"]], query.own)),
    field("Noise", text("noise", { placeholder: "2%", size: 5 })),
    h("button", { class: "primary" }, "Compare"));
}

function timeColumn(side) {
  const cell = (row) => {
    const of = (key) => row[`${side}_${key}`];
    const subject = { problem: row.problem, device: of("device"), result: of("result_id") || "", shipped: of("result_id") ? "" : 1 };
    return of("time_us") == null ? NONE : [
      h("a", { href: address("/problem", subject) }, figure(of("time_us"))),
      h("small", { title: "95% interval" }, interval({ low_us: of("low_us"), high_us: of("high_us") }))];
  };
  return { title: `${side.toUpperCase()}, µs`, class: "number", cell };
}

const COLUMNS = [
  { title: "Problem", class: "wide", cell: (row) => [h("span", { class: "problem" }, row.problem), h("div", { class: "note" }, [row.name, row.remarks].filter(Boolean).join(": "))] },
  timeColumn("a"),
  timeColumn("b"),
  { title: "Change", class: "number", cell: (row) => (row.change == null ? NONE : change(1 + row.change)) },
  { title: "B is", class: "word", cell: (row) => badge(row.verdict, VERDICT_KINDS[row.verdict]) },
];

function comparison(query, view) {
  const count = (verdict) => whole(view.verdicts[verdict] ?? 0);
  const tally = view.change == null ? empty("No problem has comparable times on both sides.") : figures(
    ["B's times", change(1 + view.change), "in the geometric mean"],
    ["Slower", count("slower"), "in B"],
    ["Faster", count("faster"), "in B"],
    ["Too close to tell", count("too close to tell"), `with ${Number((100 * view.noise).toPrecision(3))}% for noise`]);
  return [
    note(`A is ${view.a}, and B is ${view.b}. The times are those of the ${view.own_only ? "own kernels" : "winners"}.`),
    tally,
    view.rows.length > 0 && h("section", { class: "card" }, table("Comparison", COLUMNS, view.rows)),
    view.pages > 1 && pager("/compare", query, view),
  ];
}

export async function comparePage(query) {
  const form = await sidesForm(query);
  if (!query.a || !query.b) return [heading("h1", "Compare"), form, empty("Name two jobs or two devices, to see what is faster or slower in the second.")];
  try {
    const view = await get("compare", query);
    return [heading("h1", "Compare", download(address("/compare.csv", { ...query, page: "" }))), form, comparison(query, view)];
  } catch (error) {
    return [heading("h1", "Compare"), form, failure(error)];
  }
}

// All current results. The server filters, sorts and pages them.
import { address, get } from "./api.js";
import { download, empty, failure, field, h, heading, select } from "./dom.js";
import { counted, whole } from "./format.js";
import { pager } from "./pager.js";
import { resultTable } from "./result-table.js";

const ANY = ["", "any"];
const KINDS = [["", "all"], ["losing", "losing to the library"], ["stale", "stale or disturbed"], ["current", "up to date"], ["stored", "not shipped"], "shipped", "imported"];

function filterForm(query, { operations = [], dtypes = [], devices = [] }) {
  const choice = (name, options) => {
    const isKnown = !query[name] || options.flat().includes(query[name]);
    return select({ name }, isKnown ? options : [...options, query[name]], query[name]);
  };
  const submit = (event) => {
    event.preventDefault();
    location.assign(address("/results", { ...Object.fromEntries(new FormData(event.target)), sort: query.sort }));
  };
  return h("form", { class: "card filters", role: "search", submit },
    field("Search", h("input", { name: "q", type: "search", value: query.q, placeholder: "Words of a problem, name or winner" })),
    field("Sizes", h("input", { name: "size", value: query.size, placeholder: "m=1..128 k=4096..", autocapitalize: "off" })),
    field("Operation", choice("op", [ANY, ...operations])),
    field("Type", choice("dtype", [ANY, ...dtypes])),
    field("Device", choice("device", [ANY, ...devices])),
    field("Show", choice("only", KINDS)),
    h("button", { class: "primary" }, "Filter"));
}

export async function resultsPage(query) {
  let view;
  try {
    view = await get("results", query);
  } catch (error) {
    return [heading("h1", "Results"), filterForm(query, {}), failure(error)];
  }
  const title = view.matching === view.total ? counted(view.total, "result") : `${whole(view.matching)} of ${counted(view.total, "result")}`;
  const nothing = view.total
    ? empty("No result passes these filters. ", h("a", { href: "/results" }, "Clear them"), ".")
    : empty("There are no results yet. ", h("a", { href: "/jobs" }, "Tune a problem"), ".");
  const sortAddress = (sort) => address("/results", { ...query, sort, page: "" });
  return [
    heading("h1", title, download(address("/results.csv", { ...query, page: "" }))),
    filterForm(query, view),
    h("section", { class: "card" }, view.rows.length ? resultTable(view.rows, query.sort || "-measured_at", sortAddress) : nothing),
    view.pages > 1 && pager("/results", query, view),
  ];
}

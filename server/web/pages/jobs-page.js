// Submitting a job, and the list of all.
import { address, get } from "./api.js";
import { card, download, empty, h, heading } from "./dom.js";
import { jobForm } from "./job-form.js";
import { jobsPause, jobTable } from "./job-table.js";
import { live } from "./live.js";

export async function jobsPage(query) {
  const render = (jobs) => card(query.before ? "Earlier jobs" : "Latest jobs",
    [query.before && h("a", { href: "/jobs" }, "Latest"), jobs.next && h("a", { href: address("/jobs", { before: jobs.next }) }, "Earlier")],
    jobs.rows.length ? jobTable(jobs.rows) : empty("There are no jobs yet. Type a problem above, or run `warptune tune`."));
  const [devices, list] = await Promise.all([get("devices"), live(() => get("jobs", { before: query.before }), render, jobsPause)]);
  return [heading("h1", "Jobs", download("/jobs.csv")), jobForm(query, devices), list];
}

// One job, followed to its end.
import { address, get } from "./api.js";
import { card, download, empty, facts, failure, h, heading, note } from "./dom.js";
import { counted, figure, when } from "./format.js";
import { cancelButton, isLive, progress, stateBadge } from "./job-table.js";
import { live } from "./live.js";
import { resultTable } from "./result-table.js";

function render({ job, results, result_count: resultCount, errors, error_count: errorCount }) {
  const error = ({ problem, message }) => h("div", { class: "failure" }, h("div", { class: "problem" }, problem), message);
  return [
    heading("h1", [`Job ${job.id} `, stateBadge(job)], cancelButton(job), download(address("/results.csv", { job: job.id }))),
    h("section", { class: "card" },
      progress(job),
      facts(["Kind", job.kind], ["Device", job.device], ["Submitted", when(job.submitted_at)], ["Took", job.seconds && `${figure(job.seconds)} s`]),
      job.error && (!errorCount || job.finished < job.problems) && failure({ message: job.error })),
    errorCount > 0 && card(`${counted(errorCount, "problem")} failed`, null, errors.map(error)),
    card("Results", null,
      results.length ? resultTable(results) : empty(isLive(job) ? "They appear here as the problems finish." : "This job has none."),
      resultCount > results.length && note(`These are the last ${results.length} of ${resultCount}. The download has all.`)),
  ];
}

export const jobPage = (query) => live(() => get("job", { id: query.id }), render, ({ job }) => (isLive(job) ? 500 : null));

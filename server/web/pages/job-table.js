// Jobs as table rows, with their progress and a way to cancel them.
import { address, post } from "./api.js";
import { badge, failure, h, table } from "./dom.js";
import { figure, micros, when } from "./format.js";

const STATE_KINDS = { running: "active", done: "good", failed: "bad", cancelled: "warning" };

export const isLive = (job) => job.state === "queued" || job.state === "running";
export const jobsPause = (jobs) => (jobs.live.length ? 700 : 3000);
export const stateBadge = (job) => (job.obstacle ? badge("held up", "bad", job.obstacle) : badge(job.state, STATE_KINDS[job.state]));

export function cancelButton(job) {
  const click = async ({ currentTarget: button }) => {
    button.textContent = "Cancelling…";
    await post("cancel", { id: job.id }).catch((error) => button.replaceWith(failure(error)));
  };
  return isLive(job) && h("button", { type: "button", "aria-label": `Cancel job ${job.id}`, click }, "Cancel");
}

export function progress(job) {
  const running = job.state === "running";
  const share = running && job.planned ? Math.min(job.tried / job.planned, 1) : 0;
  return h("div", { class: "progress" },
    h("progress", { max: job.problems, value: job.finished + share, "aria-label": "Progress" }),
    h("span", {}, `${job.finished} of ${job.problems}`),
    running && h("small", {}, h("span", { class: "problem" }, job.problem), ` · ${job.tried} tried`, job.best_us && ` · best ${micros(job.best_us)}`));
}

export function jobTable(jobs) {
  return table("Jobs", [
    { title: "Job", class: "word", cell: (job) => h("a", { href: address("/job", { id: job.id }) }, `${job.kind} ${job.id}`) },
    { title: "State", class: "word", cell: (job) => [stateBadge(job), " ", cancelButton(job)] },
    { title: "Problems", class: "wide", cell: progress },
    { title: "Device", class: "word", cell: (job) => job.device },
    { title: "Submitted", class: "word", cell: (job) => when(job.submitted_at) },
    { title: "Seconds", class: "number", cell: (job) => figure(job.seconds) },
  ], jobs);
}

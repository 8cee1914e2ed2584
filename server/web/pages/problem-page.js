// One problem on one device.
import { address, get } from "./api.js";
import { candidatesCard, failuresCard } from "./candidates.js";
import { codeCard, resourcesCard } from "./code.js";
import { spaced } from "./config.js";
import { badge, card, columns, download, empty, facts, figures, h, note } from "./dom.js";
import { figure, interval, micros, percent, times, when, whole } from "./format.js";
import { heatMapCard } from "./heat-map.js";
import { historyCard } from "./history.js";
import { importanceCard } from "./importance.js";
import { launchCard } from "./launch.js";
import { labels, WITHOUT_REFERENCE } from "./result-table.js";
import { parameterCard, progressCard } from "./search-charts.js";

const REFERENCES = {
  expression: "an expression",
  problem: "a built-in problem",
  kernel: "another kernel",
  data: "given data",
};

function trialFact(trial) {
  if (!trial) return null;
  const energy = trial.joules && `, ${(1000 * trial.joules).toPrecision(4)} mJ`;
  const time = trial.time_us && [h("strong", {}, micros(trial.time_us)), ` (${interval(trial)})`, energy, " "];
  return [time, trial.family !== "custom" && trial.family, h("div", { class: "config" }, spaced(trial.config))];
}

function servedFact({ served, device }) {
  if (served.error) return `nothing: ${served.error}`;
  if (served.device !== device) return null;
  const source = served.source.replace("SOURCE_", "").toLowerCase();
  const unchecked = !served.checked && badge("unchecked", "warning", "No reference has agreed with this very launch on this problem");
  return [`${served.family} `, badge(source), " ", unchecked, source !== "exact" && h("div", { class: "config" }, spaced(served.config ?? ""))];
}

function summary(view) {
  const { result, conditions } = view;
  const state = conditions.sm_clock_mhz && `${conditions.sm_clock_mhz} MHz, ${conditions.power_limit_w ?? 0} W limit, ${conditions.temperature_c ?? 0} °C`;
  return [
    figures(
      ["Time", micros(result.time_us), ["95% interval ", h("span", { class: "word" }, interval(result))]],
      result.ratio && ["Own vs library", times(result.ratio), `the library takes ${micros(result.library_time_us)}`],
      conditions.copy_us && ["Against a copy", times(conditions.copy_us / result.time_us), `a copy takes ${micros(conditions.copy_us)}`],
      result.tflops ? ["TFLOP/s", figure(result.tflops), `${figure(result.gb_per_s)} GB/s`] : ["GB/s", figure(result.gb_per_s), "each tensor once"],
      result.share_of_limit && ["Of the limit", percent(result.share_of_limit), `the roofline is ${micros(result.share_of_limit * result.time_us)}`],
      ["Candidates tried", whole(result.tried), `${whole(result.failed)} failed, in ${view.search_seconds.toFixed(1)} s`]),
    card("The result", null, facts(
      [result.reference ? "Best configuration" : "Best own kernel", trialFact(view.own)],
      ["Best of the library", trialFact(view.library)],
      ...view.rivals.map((rival) => [rival.is_library ? "Rival: the library" : "Rival: built in", trialFact(rival)]),
      ["Runner-up", result.tie && "a tie: its interval overlaps the winner's"],
      ["Checked against", REFERENCES[result.reference]],
      ["Unchecked", WITHOUT_REFERENCE[result.reference]],
      ["Audit", result.audited_launches > 0 ? `the winner passed ${whole(result.audited_launches)} launches` : "none on record"],
      ["Measured", [when(result.measured_at), result.job_id > 0 && [" by ", h("a", { href: address("/job", { id: result.job_id }) }, `job ${result.job_id}`)],
        ` with driver ${result.driver}`]],
      ["Compiler", result.compiler],
      ["Revision", result.revision],
      ["The GPU then", state],
      ["A lookup now gets", servedFact(view)])),
  ];
}

export async function problemPage(query) {
  const subject = { problem: query.problem, device: query.device, result: query.result, shipped: query.shipped };
  const view = await get("problem", subject);
  const { result } = view;
  const tune = h("a", { class: "button", href: address("/jobs", { problems: view.problem, device: view.device }) }, result ? "Tune again" : "Tune");
  const isEarlier = result && result.result_id !== view.history[0].result_id;
  const top = h("div", { class: "heading" },
    h("div", {}, h("h1", { class: "problem" }, view.problem),
      h("div", { class: "labels" }, h("span", { class: "note" }, result?.name && `${result.name} `, `on ${view.device}`), result && labels(result), isEarlier && badge("replaced since", "warning"))),
    h("div", { class: "tools" }, view.may_compile && tune, result && download(address("/trials.csv", subject))));
  if (!result) {
    const untuned = card("Not tuned", null, empty("This problem has no result on this device. Tune it to get one."), facts(["A lookup now gets", servedFact(view)]));
    return [top, untuned, !view.served.error && [codeCard(view, subject, query), launchCard(view, query)]];
  }
  const timed = view.trials.filter((trial) => trial.time_us);
  const family = timed.filter((trial) => trial.family === view.own?.family);
  return [
    top,
    summary(view),
    timed.length > 0 ? [
      candidatesCard(view, timed),
      view.own && columns(importanceCard(family), resourcesCard(view, subject)),
      columns(parameterCard(family, view.own, query), heatMapCard(family, query)),
      columns(progressCard(timed), failuresCard(view.trials)),
    ] : [note("This result came without its trials."), view.own && resourcesCard(view, subject)],
    historyCard(view),
    view.own && codeCard(view, subject, query),
    launchCard(view, query),
  ];
}

// A search's candidates with their intervals, and those that failed.
import { difference, spaced } from "./config.js";
import { badge, card, code, empty, fill, h, note, table } from "./dom.js";
import { change, counted, figure, interval, whole } from "./format.js";

const SHOWN_AT_FIRST = 10;
const NEAR = 1.1; // A scale that reached to slower ones would shrink the leaders' intervals to nothing.

/** The interval as a bar and the median as a dot, over a band that is the winner's interval. */
function intervalBar(trial, winner, least, most) {
  const at = (value) => 100 * Math.min(Math.max((value - least) / (most - least || 1), 0), 1);
  const part = (kind, from, to) => {
    const element = h("i", { class: kind });
    element.style.left = `${at(from)}%`;
    if (to) element.style.width = `${at(to) - at(from)}%`;
    return element;
  };
  const marks = trial.time_us > most ? [h("i", { class: "beyond" }, "→")] : [part("bar", trial.low_us, trial.high_us), part("dot", trial.time_us)];
  return h("div", { class: `interval ${trial.is_library ? "library" : ""}`, role: "img", "aria-label": interval(trial) },
    part("band", winner.low_us, winner.high_us), marks);
}

export function candidatesCard(view, timed) {
  const winner = view.result;
  const isWinner = (trial) => trial.family === winner.family && trial.config === winner.config;
  const cost = (trial) => (winner.objective === "energy" ? trial.joules ?? Infinity : trial.time_us);
  const sorted = [...timed].sort((a, b) => isWinner(b) - isWinner(a) || b.finalist - a.finalist || cost(a) - cost(b) || a.time_us - b.time_us);
  const verdict = (trial) => [
    isWinner(trial) ? badge("winner", "good") : trial.low_us <= winner.high_us && winner.low_us <= trial.high_us && badge("tie", "active", "Its interval overlaps the winner's"),
    " ", trial.finalist && !isWinner(trial) && badge("finalist", "", "Timed afresh after the race")];
  const config = (trial) => {
    const base = trial.family === view.own?.family ? view.own.config : "";
    const text = base === trial.config ? "the best own kernel" : difference(trial.config, base);
    return h("span", { class: base === trial.config ? "note" : "config", title: trial.config }, text);
  };
  const body = h("div", { class: "stack tight" });
  const show = (count) => {
    const rows = sorted.slice(0, count);
    const least = Math.min(...rows.map((trial) => trial.low_us));
    const near = rows.filter((trial) => trial.time_us <= NEAR * winner.time_us);
    const most = Math.max(winner.high_us, ...near.map((trial) => trial.high_us));
    const more = () => show(sorted.length).querySelector(".scroll").focus({ preventScroll: true });
    return fill(body,
      table("Candidates", [
        { title: "Family", class: "family", cell: (trial) => [trial.family, " ", verdict(trial)] },
        { title: "µs", class: "number", cell: (trial) => figure(trial.time_us) },
        { title: "vs winner", class: "number", cell: (trial) => (isWinner(trial) ? "" : change(trial.time_us / winner.time_us)) },
        { title: "95% interval", class: "number", cell: interval },
        { title: `${figure(least)} to ${figure(most)} µs`, class: "word", cell: (trial) => intervalBar(trial, winner, least, most) },
        winner.objective === "energy" && { title: "mJ", class: "number", cell: (trial) => figure(trial.joules && 1000 * trial.joules) },
        { title: "Registers", class: "number", cell: (trial) => trial.registers || "" },
        { title: "Samples", class: "number", cell: (trial) => trial.samples || "" },
        { title: "Parameters that differ", class: "wide long", cell: config },
      ], rows),
      count < sorted.length && h("div", {}, h("button", { type: "button", click: more }, `Show all ${whole(sorted.length)}`)));
  };
  return card("Candidates", null, show(SHOWN_AT_FIRST),
    note("Finalists come first. The others have few samples, so one may lie below the winner by luck.",
      winner.shipped && " These trials are from the recording that came with warptune.",
      view.trial_count > view.trials.length && ` This page has ${whole(view.trials.length)} of ${whole(view.trial_count)} trials, and the download has all.`));
}

export function failuresCard(trials) {
  const groups = new Map();
  for (const trial of trials.filter((one) => one.failure)) {
    const key = `${trial.failure} ${trial.reason}`;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(trial);
  }
  const group = (alike) => h("details", {},
    h("summary", {}, badge(alike[0].failure, "bad"), ` ${counted(alike.length, "candidate")}: ${alike[0].reason.split("\n")[0]}`),
    alike[0].reason.includes("\n") && code(alike[0].reason),
    h("ul", {}, alike.map((trial) => h("li", { class: "config" }, `${trial.family} ${spaced(trial.config)}`))));
  const sorted = [...groups.values()].sort((a, b) => b.length - a.length);
  return card("Failures", null, sorted.length ? h("div", { class: "bounded" }, sorted.map(group)) : empty("No candidate failed."));
}

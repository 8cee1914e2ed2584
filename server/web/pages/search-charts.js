// Time against one parameter, and against the order of the search.
import { remember } from "./api.js";
import { axis, drawCharts, logAxis, pointChart, series } from "./plot.js";
import { difference, distinct, parseConfig } from "./config.js";
import { card, empty, fill, h, select } from "./dom.js";
import { micros } from "./format.js";
import { varyingParameters } from "./importance.js";

/** One slow candidate would flatten the rest of a linear axis. */
function timeAxis(trials) {
  const times = trials.map((trial) => trial.time_us);
  const [least, most] = [Math.min(...times), Math.max(...times)];
  return most > 4 * least ? logAxis("µs", { min: least / 1.1, max: most * 1.1 }) : axis("µs", { grace: "3%" });
}

export function parameterCard(trials, own, query) {
  const keys = varyingParameters(trials);
  if (!keys.length) return card("Time against a parameter", null, empty("No parameter varies among the candidates of the best own family."));
  const plot = (key) => {
    const valueOf = (trial) => parseConfig(trial.config).get(key) ?? "";
    const values = distinct(trials.map(valueOf));
    const point = (trial, jitter) => ({
      x: values.indexOf(valueOf(trial)) + jitter, y: trial.time_us, tip: `${micros(trial.time_us)} ${difference(trial.config, own.config).slice(0, 60)}`,
    });
    const afterBuildTicks = (scale) => (scale.ticks = values.map((_, value) => ({ value })));
    const datasets = (colours) => [
      series("best", colours.good, [point(own, 0)], { pointRadius: 6, pointStyle: "rectRot" }),
      series(own.family, `${colours.own}88`, trials.map((trial) => point(trial, (((trial.number * 0.618) % 1) - 0.5) * 0.4)), { borderWidth: 0 }),
    ];
    const scales = { x: axis(key, { min: -0.5, max: values.length - 0.5, afterBuildTicks, ticks: { callback: (n) => values[n] } }), y: timeAxis(trials) };
    return pointChart(`Time against ${key}`, "scatter", datasets, scales);
  };
  const first = keys.includes(query.parameter) ? query.parameter : keys[0];
  const body = h("div", {}, plot(first));
  const change = ({ target }) => {
    remember({ parameter: target.value });
    fill(body, plot(target.value));
    drawCharts();
  };
  return card("Time against a parameter", select({ "aria-label": "Parameter", change }, keys, first), body);
}

export function progressCard(timed) {
  const point = (trial) => ({ x: trial.number, y: trial.time_us, tip: `${trial.family}: ${micros(trial.time_us)}` });
  let least = Infinity;
  const best = timed.map((trial) => ({ x: trial.number, y: (least = Math.min(least, trial.time_us)) }));
  const dots = (label, colour, isLibrary) => series(label, `${colour}99`, timed.filter((trial) => trial.is_library === isLibrary).map(point), { borderWidth: 0 });
  const datasets = (colours) => [
    series("best so far", colours.good, best, { showLine: true, stepped: true, pointRadius: 0, pointStyle: "line" }),
    dots("own", colours.own, false),
    dots("library", colours.library, true),
  ].filter((set) => set.data.length);
  const scales = { x: axis("candidates tried", { min: 0, ticks: { precision: 0 } }), y: timeAxis(timed) };
  return card("The search's progress", null, pointChart("Each candidate's time, in the order tried", "scatter", datasets, scales));
}

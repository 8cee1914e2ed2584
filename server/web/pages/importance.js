// How much each parameter matters: by how much the best time depends on its value.
import { parseConfig } from "./config.js";
import { card, empty, h, note, table } from "./dom.js";
import { change, counted } from "./format.js";

const MOST_SHOWN = 8;

/** The parameters that vary, first the one whose best value is hardest to do without. Their values are sorted by best time. */
function byImportance(trials) {
  const parameters = new Map();
  for (const trial of trials) {
    for (const [key, value] of parseConfig(trial.config)) {
      if (!parameters.has(key)) parameters.set(key, new Map());
      const { best = Infinity, count = 0 } = parameters.get(key).get(value) ?? {};
      parameters.get(key).set(value, { value, best: Math.min(best, trial.time_us), count: count + 1 });
    }
  }
  const nextBest = ({ values }) => values[1].best;
  return [...parameters]
    .map(([key, values]) => ({ key, values: [...values.values()].sort((a, b) => a.best - b.best) }))
    .filter(({ values }) => values.length > 1)
    .sort((a, b) => nextBest(b) - nextBest(a));
}

export const varyingParameters = (trials) => byImportance(trials).map(({ key }) => key);

export function importanceCard(trials) {
  const rows = byImportance(trials).slice(0, MOST_SHOWN);
  const loss = (position) => ({ values }) => {
    const { value, best, count } = values.at(position);
    return [change(best / values[0].best), h("small", {}, `${value}, in ${counted(count, "trial")}`)];
  };
  return card("The parameters that matter most", null, rows.length === 0 ? empty("No parameter varies among the candidates of the best own family.") : [
    table("Parameters", [
      { title: "Parameter", class: "word", cell: ({ key }) => key },
      { title: "Best value", cell: ({ values }) => values[0].value },
      { title: "Next best", class: "number", cell: loss(1) },
      { title: "Worst", class: "number", cell: loss(-1) },
    ], rows),
    note("The time that is lost by the fastest trial with that value. With few trials, other parameters may be the cause."),
  ]);
}

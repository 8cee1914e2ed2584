// The best time for each pair of values of two parameters: tile against stages, unless others are chosen.
import { remember } from "./api.js";
import { distinct, parseConfig } from "./config.js";
import { card, empty, fill, h, note, select } from "./dom.js";
import { change, figure } from "./format.js";
import { varyingParameters } from "./importance.js";

const TILE = "tile_m × tile_n";
const SHADES = [1.01, 1.03, 1.1, 1.25];

function valueOf(parameters, key) {
  return key === TILE ? `${parameters.get("tile_m")}×${parameters.get("tile_n")}` : parameters.get(key) ?? "";
}

function grid(trials, down, across) {
  const best = new Map();
  const places = trials.map((trial) => {
    const parameters = parseConfig(trial.config);
    const place = [valueOf(parameters, down), valueOf(parameters, across)];
    best.set(place.join("\n"), Math.min(best.get(place.join("\n")) ?? Infinity, trial.time_us));
    return place;
  });
  const least = Math.min(...best.values());
  const [rows, titles] = [0, 1].map((n) => distinct(places.map((place) => place[n])));
  const cell = (time) => h("td", time ? { class: `shade${SHADES.filter((edge) => time / least > edge).length}`, title: change(time / least) } : {}, time && figure(time));
  return h("table", { class: "heat" },
    h("thead", {}, h("tr", {}, h("th", { scope: "row" }, across), titles.map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, h("th", { scope: "row" }, row), titles.map((title) => cell(best.get(`${row}\n${title}`)))))));
}

export function heatMapCard(trials, query) {
  const keys = varyingParameters(trials);
  if (keys.length < 2) return card("Heat map", null, empty("It needs two parameters that vary."));
  const first = parseConfig(trials[0].config);
  if (first.has("tile_m") && first.has("tile_n")) keys.unshift(TILE);
  const known = (...wanted) => wanted.find((key) => keys.includes(key));
  const chosen = { down: known(query.down, keys[0]) };
  chosen.across = known(query.across, "stages", "num_stages", keys.find((key) => key !== chosen.down));

  const body = h("div", { class: "scroll bounded", role: "region", "aria-label": "Heat map", tabindex: 0 }, grid(trials, chosen.down, chosen.across));
  const chooser = (side, label) => {
    const pick = ({ target }) => {
      chosen[side] = target.value;
      remember(chosen);
      fill(body, grid(trials, chosen.down, chosen.across));
    };
    return select({ "aria-label": label, change: pick }, keys, chosen[side]);
  };
  return card("Heat map", [chooser("down", "Rows"), "by", chooser("across", "Columns")], body,
    note("The best time in µs. The shades end 1, 3, 10 and 25% above the fastest, and a blank was not tried."));
}

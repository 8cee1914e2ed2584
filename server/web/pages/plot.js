// Charts in the theme's colours. Chart.js is loaded before the modules.
import { h } from "./dom.js";

const recipes = new WeakMap();

/** `recipe(colours)` gives Chart.js's configuration. drawCharts draws it once it is on the page. */
export function chart(label, recipe, size = "") {
  const canvas = h("canvas", { role: "img", "aria-label": label });
  recipes.set(canvas, recipe);
  return h("div", { class: `chart ${size}` }, canvas);
}

export function drawCharts() {
  const style = getComputedStyle(document.documentElement);
  const names = ["own", "library", "good", "bad", "other", "muted", "line", "text"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  Object.assign(Chart.defaults, { color: colours.muted, borderColor: colours.line, animation: false, maintainAspectRatio: false });
  Chart.defaults.font.family = style.fontFamily;
  Chart.defaults.scale.grid.color = colours.line;
  Chart.defaults.scale.grid.borderColor = colours.line;
  Chart.defaults.plugins.legend.position = "bottom";
  Object.assign(Chart.defaults.plugins.legend.labels, { usePointStyle: true, boxWidth: 7, boxHeight: 7 });
  for (const old of Object.values(Chart.instances)) old.destroy();
  for (const canvas of document.querySelectorAll("canvas")) new Chart(canvas, recipes.get(canvas)(colours));
}

export const axis = (text, more = {}) => ({ title: { display: true, text }, ...more });

/** With a label at each power of `base`, and at 2 and 5 times it if there are few. */
export function logAxis(text, more = {}, base = 10) {
  const afterBuildTicks = (scale) => {
    const power = (value) => Math.log(value) / Math.log(base);
    const steps = base === 10 && scale.max / scale.min < 200 ? [1, 2, 5] : [1];
    const values = [];
    for (let n = Math.floor(power(scale.min)); n <= Math.min(power(scale.max) + 1, 64) && n > -64; ++n) {
      values.push(...steps.map((step) => step * base ** n).filter((value) => value >= scale.min && value <= scale.max));
    }
    if (values.length >= 2) scale.ticks = values.map((value) => ({ value }));
  };
  const callback = (value) => value.toLocaleString("en", { maximumSignificantDigits: 7 });
  return axis(text, { type: "logarithmic", afterBuildTicks, ticks: { callback, maxRotation: 0 }, ...more });
}

export const series = (label, colour, data, more = {}) => ({ label, data, borderColor: colour, backgroundColor: colour, borderWidth: 2, ...more });

/** A chart of points, on the scales `x` and `y`. `datasets(colours)` gives its series. */
export const pointChart = (label, type, datasets, scales, size) =>
  chart(label, (colours) => ({ type, data: { datasets: datasets(colours) }, options: pointOptions(scales) }), size);

/** Options by which a point with `tip` shows those lines, and one with `href` is a link. */
export function pointOptions(scales) {
  const linkAt = (hits, drawn) => hits.length && drawn.data.datasets[hits[0].datasetIndex].data[hits[0].index].href;
  return {
    scales,
    plugins: { tooltip: { filter: (item, n) => item.raw.tip && n < 3, callbacks: { title: () => "", label: (item) => item.raw.tip } } },
    onHover: (event, hits, drawn) => (drawn.canvas.style.cursor = linkAt(hits, drawn) ? "pointer" : ""),
    onClick: (event, hits, drawn) => linkAt(hits, drawn) && location.assign(linkAt(hits, drawn)),
  };
}

// A device's roofline, and its speed against one size.
import { address, get } from "./api.js";
import { axis, logAxis, pointChart, series } from "./plot.js";
import { badge, card, download, empty, field, h, heading, note, select } from "./dom.js";
import { counted, figure, whole } from "./format.js";
import { problemAddress } from "./result-table.js";
import { roofline } from "./roofline.js";

function speedChart({ axis: size, points }, device) {
  const hasFlops = points.some((point) => point.own || point.library);
  const line = (key, unit) => points.filter((point) => point[key]).map((point) => ({
    x: point.size, y: point[key], tip: `${size}=${point.size}: ${figure(point[key])} ${unit}${point.stale ? ", stale" : ""}`, href: problemAddress({ ...point, device }),
  }));
  const datasets = (colours) => hasFlops
    ? [series("own kernel", colours.own, line("own", "TFLOP/s")), series("library", colours.library, line("library", "TFLOP/s"), { borderDash: [5, 4], pointStyle: "rectRot" })]
    : [series("own kernel", colours.own, line("own_us", "µs"))];
  const scales = { x: logAxis(size, { min: points[0].size, max: points.at(-1).size }, 2), y: axis(hasFlops ? "TFLOP/s" : "µs", { beginAtZero: true }) };
  return pointChart(`Speed against ${size}`, "line", datasets, scales, "tall");
}

export async function chartsPage(query) {
  const view = await get("charts", query);
  if (!view.device) return [heading("h1", "Charts"), empty("There is nothing to draw yet. ", h("a", { href: "/jobs" }, "Tune a problem"), ".")];
  const { device, speed } = view;
  const { points, total } = view.roofline;
  return [
    heading("h1", [`Charts of ${device} `, device.startsWith("replay:") && badge("replayed", "other"), " ", view.stale > 0 && badge(`${whole(view.stale)} stale`, "warning")], download(address("/results.csv", { device }))),
    h("form", { class: "card filters" },
      field("Device", select({ name: "device" }, view.devices, device)),
      field("Size", select({ name: "axis" }, view.axes, speed.axis)),
      speed.series.length > 0 && field("Problems", select({ name: "series" }, speed.series, speed.series[0])),
      h("button", { class: "primary" }, "Show")),
    card("Roofline", null,
      total ? roofline(points, view.description, view.operations) : empty("No result on this device states its operations."),
      note("Each point is a winner, and opens its problem. Bytes count each tensor once. The roofs are dense peaks at the GPU's highest clock.",
        points.length < total && ` Of ${counted(total, "result")}, ${whole(points.length)} are drawn: the rest would lie under them.`)),
    card(`Speed against ${speed.axis}`, null,
      speed.points.length
        ? [h("p", { class: "problem" }, speed.series[0]), speedChart(speed, device)]
        : empty(`No two problems differ in ${speed.axis} alone. Choose another size, or tune a sweep such as ${speed.axis}=16..4096:*2.`)),
  ];
}

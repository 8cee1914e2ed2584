// Speed against arithmetic intensity, under the device's limits.
import { chart, logAxis, pointOptions, series } from "./plot.js";
import { figure } from "./format.js";
import { problemAddress } from "./result-table.js";

/** Dense operations for each SM and clock, by architecture. Any other gets the memory's roof alone. */
const PEAKS = {
  80: { "i8": 4096, "16-bit": 2048, "tf32": 1024, "f32": 128 },
  90: { "8-bit": 8192, "16-bit": 4096, "tf32": 2048, "f32": 256 },
};

export function roofline(points, device, operations) {
  const slope = (device.memory_gb_per_s ?? 0) / 1000;
  const peaks = Object.entries(PEAKS[device.architecture] ?? {}).map(([name, rate]) => [name, (rate * device.sm_count * device.sm_clock_mhz) / 1e6]);
  const ridge = peaks.length && slope ? peaks[0][1] / slope : 0;
  const intensities = points.map((point) => point.intensity);
  const left = Math.min(...intensities, 10) / 1.5;
  const right = Math.max(...intensities, ridge * 2) * 1.5;
  const speeds = points.map((point) => point.tflops);
  const top = Math.max(...speeds, ...peaks.map(([, peak]) => peak)) * 2;

  const roofLabels = (colours) => ({
    id: "roofLabels",
    afterDatasetsDraw({ ctx, scales, chartArea }) {
      ctx.save();
      Object.assign(ctx, { fillStyle: colours.muted, textAlign: "left", textBaseline: "middle", font: `11px ${Chart.defaults.font.family}` });
      for (const [name, peak] of peaks) ctx.fillText(name, chartArea.right + 5, scales.y.getPixelForValue(peak));
      ctx.restore();
    },
  });
  return chart("Roofline", (colours) => {
    const roof = (label, data, more) => series(label, colours.muted, data, { showLine: true, pointRadius: 0, pointHitRadius: 0, pointStyle: "line", borderWidth: 1, order: 1, ...more });
    const tints = [colours.own, colours.good, colours.other, colours.library, colours.bad];
    const shapes = ["circle", "triangle", "rectRot", "rect"];
    const kinds = operations.map((operation, n) => [operation, tints[n % tints.length], shapes[n % shapes.length]]);
    const dots = kinds.map(([operation, colour, pointStyle]) => series(operation, colour,
      points.filter((point) => point.operation === operation).map((point) => ({
        x: point.intensity, y: point.tflops, tip: [point.problem, `${figure(point.tflops)} TFLOP/s${point.stale ? ", stale" : ""}`], href: problemAddress({ ...point, device: device.name }),
      })), { pointStyle, pointRadius: 4, borderWidth: 1, backgroundColor: `${colour}99` }));
    const end = ridge || right;
    const roofs = slope ? [
      roof(`memory, ${device.memory_gb_per_s.toFixed(0)} GB/s`, [{ x: left, y: left * slope }, { x: end, y: end * slope }], { borderWidth: 2 }),
      ...peaks.map(([, peak]) => roof("", [{ x: Math.max(peak / slope, left), y: peak }, { x: right, y: peak }], { borderDash: [4, 4] })),
    ] : [];
    const options = pointOptions({ x: logAxis("FLOP a byte", { min: left, max: right }), y: logAxis("TFLOP/s", { min: Math.min(...speeds) / 2, max: top }) });
    options.layout = { padding: { right: peaks.length ? 42 : 0 } };
    options.plugins.legend = { labels: { filter: (item) => item.text !== "" } };
    return { type: "scatter", data: { datasets: [...dots.filter((set) => set.data.length), ...roofs] }, options, plugins: [roofLabels(colours)] };
  }, "tall");
}

// The form that submits a job. The server checks the problems as they are typed.
import { address, post } from "./api.js";
import { card, failure, field, fill, h, note, select } from "./dom.js";
import { counted } from "./format.js";

const EXAMPLE = "gemm m=16 n=4096 k=4096 dtype=bf16 b=col";

/** The line, with the word that the message quotes marked in it. */
function mistake({ line, text, message }) {
  const word = message.match(/'([^']+)'/)?.[1];
  const boundary = word ? [` ${word}=`, `=${word}`, ` ${word}`].find((form) => text.includes(form)) : null;
  const at = boundary ? text.indexOf(boundary) + 1 : word ? text.indexOf(word) : -1;
  const shown = at < 0 ? text : [text.slice(0, at), h("mark", {}, word), text.slice(at + word.length)];
  const [cause, ...pointer] = message.split("\n");
  return h("div", { class: "failure" }, h("div", { class: "problem" }, shown), `Line ${line}: ${cause}`, h("div", { class: "problem" }, pointer.join("\n")));
}

function targetSelect({ devices, recordings }, wanted) {
  const usual = devices.find((device) => device.is_default);
  const gpus = devices.filter((device) => device.gpus).map((device) => device.name);
  const options = [["", `default: ${usual.name}`], ...gpus, ...recordings.map((name) => [`replay:${name}`, `replay ${name}`])];
  if (wanted && !options.flat().includes(wanted) && wanted !== usual.name) options.push(wanted);
  const canRun = usual.gpus || usual.name.startsWith("replay:");
  const fallback = canRun || !recordings.length ? "" : `replay:${recordings[0]}`;
  return select({ name: "target" }, options, wanted && (canRun || wanted !== usual.name) ? wanted : fallback);
}

export function jobForm(query, devices) {
  const verdict = h("div", { id: "verdict", class: "stack tight", "aria-live": "polite" });
  const problems = h("textarea", { name: "problems", rows: 4, required: true, placeholder: EXAMPLE, spellcheck: "false", autocapitalize: "off", "aria-describedby": "verdict" }, query.problems);
  const button = h("button", { class: "primary" }, "Tune");

  const check = async () => {
    const text = problems.value;
    const { count, mistakes } = await post("check", { problems: text });
    if (text !== problems.value) return false;
    problems.setAttribute("aria-invalid", mistakes.length > 0);
    fill(verdict, mistakes.map(mistake), count > 0 && note(`${counted(count, "problem")} to tune.`));
    return mistakes.length === 0;
  };
  const report = (error) => fill(verdict, failure(error));
  let timer;
  problems.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => check().catch(report), 400);
  });

  const submit = async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    const { target, strategy, budget } = Object.fromEntries(new FormData(event.target));
    const where = target.startsWith("replay:") ? { replay: target.slice("replay:".length) } : { device: target };
    button.disabled = true;
    try {
      if (!(await check())) return problems.focus();
      const job = await post("submit", { problems: problems.value, strategy, budget_seconds: Number(budget), ...where });
      location.assign(address("/job", { id: job.id }));
    } catch (error) {
      report(error);
    } finally {
      button.disabled = false;
    }
  };
  return card("Tune", null, h("form", { class: "stack tight", submit },
    field("Problems, one a line. A size may be a sweep, such as m=1,16..256:*2", problems),
    verdict,
    h("div", { class: "filters" },
      field("Run on", targetSelect(devices, query.device)),
      field("Strategy", select({ name: "strategy" }, ["guided", "random", "exhaustive"])),
      field("Seconds a problem", h("input", { name: "budget", type: "number", min: 0.1, step: "any", value: 30 })),
      button),
    devices.no_gpu_reason && note("This server has no GPU, so it can only replay the problems that a recording holds.")));
}

// What compiling the best own kernel tells: its resources, and on request its source, PTX and SASS.
import { get, remember } from "./api.js";
import { card, choices, code, empty, facts, failure, fill, h, note } from "./dom.js";
import { counted, percent, whole } from "./format.js";

const FORMS = [["source", "Source"], ["ptx", "PTX"], ["sass", "SASS"]];

function kernel({ entry, defect, log, forms }, form) {
  return [h("p", { class: "problem" }, entry), defect && failure({ message: defect }), code(forms?.[form] ?? log ?? "")];
}

/** Host code launches its own kernels, so their geometry is not known. */
function resources({ entry, resources: used = {}, threads, blocks_per_sm: blocks = 0, occupancy = 0, defect }) {
  return [h("p", { class: "problem" }, entry), defect && failure({ message: defect }), facts(
    ["Registers", used.registers && `${used.registers} a thread`],
    ["Shared memory", threads && `${whole(used.shared_bytes ?? 0)} bytes a block`],
    ["Occupancy", threads && `${percent(occupancy)}: ${counted(blocks, "block")} of ${threads} threads on an SM`])];
}

export function resourcesCard(view, subject) {
  const body = h("div", { id: "resources", class: "stack tight", "aria-live": "polite" });
  if (view.may_compile) {
    fill(body, note("Compiling…"));
    get("code", subject).then(({ kernels }) => kernels.map(resources), failure).then((parts) => fill(body, parts));
  } else {
    fill(body, view.own.registers ? facts(["Registers", `${view.own.registers} a thread`], ["Shared memory", `${whole(view.own.shared_bytes)} bytes a block`]) : empty("None are on record."));
  }
  return card("The best own kernel's resources", null, body);
}

export function codeCard(view, subject, query) {
  if (!view.may_compile) {
    return card("Code", null, empty("A custom kernel's code is shown only if the server has --allow-custom, and not to other users of its host. Its owner can use `warptune show`."));
  }
  const body = h("div", { id: "code", class: "stack tight", "aria-live": "polite" }, note("Choose a form. The server compiles the kernel, which needs no GPU."));
  let latest;
  const show = async (form) => {
    latest = form;
    remember({ form });
    fill(body, note("Compiling…"));
    const parts = await get("code", { ...subject, form }).then(({ kernels }) => kernels.map((one) => kernel(one, form)), failure);
    if (latest === form) fill(body, parts);
  };
  if (query.form) show(query.form);
  return card(view.result ? "The best own kernel's code" : "The own kernel's code", choices(FORMS, query.form, show), body);
}

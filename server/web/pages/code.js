// The best own kernel's source, PTX and SASS, compiled when they are asked for.
import { get, remember } from "./api.js";
import { card, choices, code, empty, failure, fill, h, note } from "./dom.js";
import { whole } from "./format.js";

const FORMS = [["source", "Source"], ["ptx", "PTX"], ["sass", "SASS"]];

function kernel({ entry, resources = {}, threads, occupancy = 0, defect, key, log, forms }, form) {
  const geometry = threads && `, ${whole(resources.shared_bytes ?? 0)} shared bytes, ${threads} threads, ${Math.round(100 * occupancy)}% occupancy`;
  return [
    h("p", {}, h("span", { class: "problem" }, entry), key && [`: ${resources.registers ?? 0} registers`, geometry]),
    defect && failure({ message: defect }),
    code(forms?.[form] ?? log ?? ""),
  ];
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

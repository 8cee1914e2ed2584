// The lines of Python and C++ that launch a problem.
import { remember } from "./api.js";
import { card, choices, code, fill, h } from "./dom.js";

/** JSON's escapes mean the same in both languages. */
const literal = JSON.stringify;

function python({ problem, signature: { tensors, scalars } }) {
  const tuple = (values) => `(${values.join(", ")}${values.length === 1 ? "," : ""})`;
  const names = [...tensors.map((tensor) => tensor.name), ...scalars];
  return [
    "import warptune",
    "",
    "client = warptune.Client()",
    `launch = client.lookup(${literal(problem)})`,
    ...tensors.map(({ name, dtype, shape, strides }) => `# ${name}: ${dtype}, shape ${tuple(shape)}, strides ${tuple(strides)}`),
    `launch(${names.map((name) => `${name}=${name}`).join(", ")})`,
  ];
}

function cpp({ problem, signature: { tensors, scalars } }) {
  const tensor = ({ name, dtype, shape, strides }) =>
    `const warptune::Tensor ${name}{.data = ${name}_data, .dtype = warptune::DataType::k${dtype[0].toUpperCase()}${dtype.slice(1)}, ` +
    `.shape = {${shape.join(", ")}}, .strides = {${strides.join(", ")}}};`;
  const names = [...tensors.map(({ name }) => name), ...scalars];
  return [
    "#include <warptune/client.h>",
    "",
    "const warptune::Client client;",
    `const warptune::Launch launch = client.lookup(${literal(problem)});`,
    ...tensors.map(tensor),
    `launch({${names.map((name) => `{"${name}", ${name}}`).join(", ")}}, {.stream = stream});`,
  ];
}

export function launchCard(view, query) {
  if (view.result?.compiler === "the client's") return null; // A Triton kernel is launched by its own decorator.
  const lines = (language) => code((language === "cpp" ? cpp : python)(view).join("\n"));
  const body = h("div", { id: "launch" }, lines(query.language));
  const show = (language) => {
    remember({ language });
    fill(body, lines(language));
  };
  return card("Launching it", choices([["python", "Python"], ["cpp", "C++"]], query.language ?? "python", show), body);
}

// Making elements. Text only ever becomes a text node, so nothing that a user wrote is read as markup.

/** A property that is a function is a listener. Children may be nested arrays, and null or false for none. */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child !== false && child != null) element.append(child);
  return element;
}

export const empty = (...text) => h("p", { class: "empty" }, text);
export const note = (...text) => h("p", { class: "note" }, text);
export const failure = (error) => h("p", { class: "failure", role: "alert" }, error.message);
export const badge = (text, kind = "", title = null) => h("span", { class: `badge ${kind}`, title }, text);
export const download = (href) => h("a", { class: "button", href, download: true }, "Download CSV");
export const heading = (level, title, ...tools) => h("div", { class: "heading" }, h(level, {}, title), h("div", { class: "tools" }, tools));
export const card = (title, tools, ...body) => h("section", { class: "card" }, heading("h2", title, tools), body);
export const columns = (...cards) => h("div", { class: "columns" }, cards);
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);
export const code = (text) => h("pre", { tabindex: 0 }, h("code", {}, text));

/** Each is [label, value, remark]. */
export function figures(...items) {
  const one = ([label, value, remark]) => h("div", {}, h("dt", {}, label), h("dd", {}, h("strong", {}, value), h("small", {}, remark)));
  return h("dl", { class: "figures" }, items.filter(Boolean).map(one));
}

/** Each is [label, value]. Those with no value are left out. */
export function facts(...items) {
  const given = items.filter((item) => item?.[1]);
  return h("dl", { class: "facts" }, given.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));
}

/** An option is a value, or [value, label]. */
export function select(properties, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h("select", properties, pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** A column is {title, cell(row), class, sorted}. A wide table scrolls by itself. */
export function table(label, columnList, rows) {
  const shown = columnList.filter(Boolean);
  const head = shown.map((column) => h("th", { scope: "col", class: column.class, "aria-sort": column.sorted }, column.title));
  const line = (row) => h("tr", {}, shown.map((column) => h("td", { class: column.class }, column.cell(row))));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows.map(line)));
  return h("div", { class: "scroll", role: "region", "aria-label": label, tabindex: 0 }, whole);
}

/** Buttons of which one is pressed. */
export function choices(options, chosen, onChoice) {
  const buttons = options.map(([value, label]) => {
    const click = (event) => {
      for (const button of buttons) button.setAttribute("aria-pressed", button === event.currentTarget);
      onChoice(value);
    };
    return h("button", { type: "button", value, "aria-pressed": String(value === chosen), click }, label);
  });
  return h("div", { class: "choices" }, buttons);
}

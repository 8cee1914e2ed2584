// Links to the page of rows before this one, and to the one after.
import { address } from "./api.js";
import { h } from "./dom.js";
import { whole } from "./format.js";

export function pager(path, query, view) {
  const link = (page, text, rel) => page >= 1 && page <= view.pages && h("a", { class: "button", rel, href: address(path, { ...query, page }) }, text);
  return h("nav", { class: "pager", "aria-label": "Pages of results" },
    link(view.page - 1, "Previous", "prev"), `Page ${whole(view.page)} of ${whole(view.pages)}`, link(view.page + 1, "Next", "next"));
}

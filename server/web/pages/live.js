// A part of a page that keeps itself up to date.
import { failure, fill, h } from "./dom.js";

/** `pause(data)` gives the milliseconds until the next look, or null for none. The first load's error is thrown. */
export async function live(load, render, pause) {
  const errorBox = h("div", { hidden: true });
  const body = h("div", { class: "stack" });
  let shown = "";
  const show = (data) => {
    const text = JSON.stringify(data);
    if (text !== shown) {
      const focused = body.contains(document.activeElement) && document.activeElement;
      const same = (element) => element.tagName === focused.tagName && identity(element) === identity(focused);
      fill(body, render(data));
      if (focused) [...body.querySelectorAll("a, button, [tabindex]")].find(same)?.focus({ preventScroll: true });
    }
    shown = text;
    const wait = pause(data);
    if (wait !== null) setTimeout(look, wait);
  };
  const look = async () => {
    if (document.hidden) return document.addEventListener("visibilitychange", look, { once: true });
    try {
      show(await load());
      errorBox.hidden = true;
    } catch (error) {
      fill(errorBox, failure(error)).hidden = false;
      setTimeout(look, 3000);
    }
  };
  show(await load());
  return h("div", { class: "stack" }, errorBox, body);
}

const identity = (element) => element.href ?? element.getAttribute("aria-label");

// Shows the page that the address names. Every page is a function from the address's parameters to its elements.
import { drawCharts } from "./plot.js";
import { chartsPage } from "./charts-page.js";
import { comparePage } from "./compare-page.js";
import { failure, h } from "./dom.js";
import { jobPage } from "./job-page.js";
import { jobsPage } from "./jobs-page.js";
import { overviewPage } from "./overview-page.js";
import { problemPage } from "./problem-page.js";
import { resultsPage } from "./results-page.js";
import { startTheme } from "./theme.js";

const PAGES = {
  "/": { title: "Overview", build: overviewPage, under: "/" },
  "/results": { title: "Results", build: resultsPage, under: "/results" },
  "/problem": { title: "Problem", build: problemPage, under: "/results" },
  "/charts": { title: "Charts", build: chartsPage, under: "/charts" },
  "/compare": { title: "Compare", build: comparePage, under: "/compare" },
  "/jobs": { title: "Jobs", build: jobsPage, under: "/jobs" },
  "/job": { title: "Job", build: jobPage, under: "/jobs" },
};

const page = PAGES[location.pathname] ?? PAGES["/"];
const query = Object.fromEntries(new URLSearchParams(location.search));
const main = document.getElementById("page");

startTheme(drawCharts);
document.title = `${query.problem ?? page.title} · warptune`;
document.querySelector(`nav a[href="${page.under}"]`).setAttribute("aria-current", "page");
try {
  main.replaceChildren(h("div", { class: "stack" }, await page.build(query)));
  drawCharts();
} catch (error) {
  const remedy = h("p", {}, h("a", { href: location.href }, "Try again"), " or ", h("a", { href: page.under }, "start afresh"), ".");
  main.replaceChildren(h("div", { class: "stack" }, h("h1", {}, page.title), failure(error), remedy));
}
main.setAttribute("aria-busy", "false");
performance.mark("shown");

// The counts over time: empties and sources per view, and the traffic.

import { Chart } from "./chart.js";
import { byId, element } from "./dom.js";
import { milliseconds, number, percent, span, whole } from "./format.js";

const OUTCOMES = ["not_found", "expired", "null", "timeout", "circuit_open", "error", "outdated"];
const SOURCES = ["reject", "fill", "reduced", "stale", "snapshot", "request", "store"];
const HOUR = 3600;
const KEPT_SECONDS = { steps: 600, hours: 24 * HOUR };

const periods = { steps: new Map(), hours: new Map() };
const rate = new Chart("Requests a second", { top: 1, format: number });
const latency = new Chart("Latency", { top: 0.001, format: milliseconds });
let views = [];
let latest;

byId("traffic").append(rate.node, latency.node);
byId("range").onchange = draw;
addEventListener("resize", draw);

export function setUpViews(setup) {
  for (const { empties, sources } of views) [empties, sources].forEach((chart) => chart.destroy());
  views = setup.views.map(({ name, ttl_seconds: ttl }) => {
    const shares = { stacked: true, format: percent };
    const empties = new Chart("Empty lookups", { ...shares, top: 0.1, emptyText: "None" });
    const sources = new Chart("Where the values came from", {
      ...shares,
      top: 1,
      emptyText: "No lookups",
    });
    const ttlNote = element("span", { className: "note" }, ttl ? `ttl ${span(ttl)}` : "no ttl");
    const charts = element("div", { className: "pair" }, empties.node, sources.node);
    const node = element(
      "article",
      { className: "card" },
      element("h3", {}, name, " ", ttlNote),
      charts,
    );
    return { name, empties, sources, node };
  });
  byId("views").replaceChildren(...views.map((view) => view.node));
}

export function showHistory(status) {
  for (const [scope, kept] of Object.entries(periods)) {
    for (const [start, period] of Object.entries(status[scope])) kept.set(Number(start), period);
    for (const start of kept.keys())
      if (start < status.time - KEPT_SECONDS[scope]) kept.delete(start);
  }
  latest = status;
  draw();
}

/** The last step that has ended, if it had requests. */
export function lastWholeStep({ time, step_seconds: step }) {
  return periods.steps.get(time - (time % step) - step);
}

function starts(seconds, step) {
  const last = latest.time - (latest.time % step);
  const count = seconds / step;
  return Array.from({ length: count }, (_, at) => last - (count - 1 - at) * step);
}

function draw() {
  if (!latest) return;
  const seconds = Number(byId("range").querySelector(":checked").value);
  const [kept, step] =
    seconds > KEPT_SECONDS.steps ? [periods.hours, HOUR] : [periods.steps, latest.step_seconds];
  const times = starts(seconds, step);
  for (const { name, empties, sources } of views) {
    const counts = times.map((start) => kept.get(start)?.views[name]);
    const real = sharesOf(counts, "empties", OUTCOMES);
    const injected = sharesOf(counts, "injected", OUTCOMES);
    empties.draw(times, [
      ...real,
      ...injected.map((each) => ({ ...each, label: `${each.label}, injected`, hatched: true })),
    ]);
    sources.draw(times, sharesOf(counts, "sources", SOURCES));
  }
  drawTraffic(Math.min(seconds, KEPT_SECONDS.steps));
}

/** A series for each name that occurs: its share of the lookups, with the count as its figure. */
function sharesOf(counts, side, names) {
  return names.flatMap((name) => {
    const each = counts.map((view) => view?.[side][name] ?? 0);
    const total = each.reduce((sum, count) => sum + count);
    const values = each.map((count, at) => count && count / counts[at].lookups);
    const figure = (at) => whole(at == null ? total : each[at]);
    return total ? [{ label: name, colour: name, values, figure }] : [];
  });
}

function drawTraffic(seconds) {
  const step = latest.step_seconds;
  const times = starts(seconds, step).slice(0, -1); // The step under way would look like a drop.
  const line = (label, colour, format, read) => {
    const values = times.map((start) => read(periods.steps.get(start)) ?? null);
    const figure = (at) => (values.at(at ?? -1) === null ? "–" : format(values.at(at ?? -1)));
    return { label, colour, values, figure };
  };
  const all = line("all", "accent", number, (period) => (period?.requests ?? 0) / step);
  const shed = line("shed", "reject", number, (period) => (period?.shed ?? 0) / step);
  rate.draw(times, shed.values.some(Boolean) ? [all, shed] : [all]);
  latency.draw(times, [
    line("median", "accent", milliseconds, (period) => period?.p50_seconds),
    line("p99", "reduced", milliseconds, (period) => period?.p99_seconds),
  ]);
}

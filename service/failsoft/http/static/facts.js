// The tiles under the verdict, and the policies in force.

import { byId, element, fill } from "./dom.js";
import { bytes, counted, milliseconds, number, span } from "./format.js";
import { lastWholeStep } from "./history.js";

const CLOSE_TO_TTL = 0.8;

export const chain = (steps) => steps.join(" → ");

export function showFacts(status) {
  const { health, setup } = status;
  const step = lastWholeStep(status);
  const perSecond = (count = 0) => number(count / status.step_seconds);
  const rows = Object.values(step?.rows ?? {}).reduce((sum, count) => sum + count, 0);
  const policy = setup.policies.find(({ name }) => name === setup.default_policy);
  fill(
    byId("facts"),
    tile("Requests", `${perSecond(step?.requests)}/s`, `${perSecond(rows)} rows/s`),
    step?.requests
      ? tile(
          "Latency, median",
          milliseconds(step.p50_seconds),
          `p99 ${milliseconds(step.p99_seconds)}`,
        )
      : tile("Latency, median", "–", "no requests"),
    breakerTile(health.stores),
    snapshotTile(health.snapshot, setup),
    ...lagTile(health),
    setup.model_created
      ? tile(
          "Model",
          health.model,
          `made ${span(status.time - Date.parse(setup.model_created) / 1000)} ago\n` +
            (health.compiled ? "compiled" : `not compiled: ${health.not_compiled_because}`),
        )
      : tile("Model", "None", "features only"),
    tile("Policy", policy.name, chain(policy.steps)),
  );
}

function tile(name, value, detail, level) {
  const shown = element("dd", {}, element("strong", {}, value), element("small", {}, detail));
  if (level) shown.dataset.level = level;
  return element("div", {}, element("dt", {}, name), shown);
}

function breakerTile(stores) {
  const names = Object.keys(stores);
  const open = names.filter((name) => stores[name].breaker === "open");
  if (open.length) {
    const value = names.length > 1 ? `${open.length} of ${names.length} open` : "Open";
    return tile("Breaker", value, open.join(", "), "failing");
  }
  return tile(
    "Breaker",
    "Closed",
    names.length === 1 ? names[0] : counted(names.length, "server"),
    "healthy",
  );
}

function snapshotTile(snapshot, { views, as_of: asOf }) {
  if (!snapshot?.rows) return tile("Snapshot", "None", "run failsoft snapshot", "degraded");
  const ages = snapshot.age_seconds;
  const used = Math.max(
    ...views.map(({ name, ttl_seconds: ttl }) => (ttl && ages[name] / ttl) || 0),
  );
  const [warning, level] =
    used > 1
      ? ["past its ttl", "failing"]
      : used > CLOSE_TO_TTL
        ? ["close to its ttl", "degraded"]
        : [];
  const details = [warning, counted(snapshot.rows, "row"), bytes(snapshot.bytes)].filter(Boolean);
  const age = `${span(Math.max(...Object.values(ages)))} old`;
  const pinned = asOf ? `\nas of ${asOf.slice(0, 10)}` : "";
  return tile("Snapshot", age, details.join(", ") + pinned, level);
}

/** The view that is closest to its limit on lag, or else the one that is furthest behind. */
function lagTile({ snapshot, live_copy: live }) {
  const lags = Object.entries(snapshot?.lag_seconds ?? {});
  if (!lags.length) return [];
  const limits = snapshot.max_lag_seconds;
  const used = ([view, lag]) => lag / (limits[view] ?? Infinity);
  const [worst] = lags.sort((a, b) => used(b) - used(a) || b[1] - a[1]);
  const [view, lag] = worst;
  const details = [
    view in limits && `${view} has a limit of ${span(limits[view])}`,
    live ? `follows by ${live.follows_by ?? "nothing yet"}` : "no live copy",
    live?.missing_grants.length && `lacks ${live.missing_grants.join(" ")}`,
  ];
  const level = used(worst) > 1 ? "failing" : used(worst) > 0.5 ? "degraded" : undefined;
  return [tile("Lag", span(lag), details.filter(Boolean).join("\n"), level)];
}

export function setUpPolicies({ policies, default_policy: inForce }) {
  const isPlain = ({ name, steps, ...rest }) =>
    name !== inForce && chain(steps) === name && !Object.keys(rest).length;
  const entry = (name, ...lines) => [element("dt", {}, name), element("dd", {}, ...lines)];
  const plain = policies.filter(isPlain).map(({ name }) => name);
  fill(
    byId("policies"),
    ...policies
      .filter((policy) => !isPlain(policy))
      .flatMap(({ name, steps, ...rest }) =>
        entry(
          name === inForce ? `${name} (default)` : name,
          chain(steps),
          ...exceptions(rest).map((line) => element("small", {}, line)),
        ),
      ),
    ...entry("one step alone", plain.join(", ")),
  );
}

function exceptions({ views = {}, constants = {}, max_age: maxAge, ...outcomes }) {
  const rules = (given, view) =>
    Object.entries(given).map(([outcome, steps]) => {
      const where = [view, outcome !== "steps" && `on ${outcome}`].filter(Boolean);
      if (outcome === "max_lag") return `${view ?? "any view"}: a lag of up to ${span(steps)}`;
      return `${where.join(", ")}: ${chain(steps)}`;
    });
  return [
    ...rules(outcomes),
    ...Object.entries(views).flatMap(([view, given]) => rules(given, view)),
    ...Object.entries(constants).map(([feature, value]) => `constant ${feature} = ${value}`),
    ...(maxAge ? [`stale rows up to ${span(maxAge)} old`] : []),
  ];
}

// "Try it": one id's score under every policy, and the values behind each score.

import { call } from "./api.js";
import { byId, element, fill, reportingTo, swatch } from "./dom.js";
import { number, span } from "./format.js";

const TEXT_TYPES = ["string", "bytes", "timestamp"];

let setup;
let fields = { keys: [], inputs: [] };

byId("try-form").onsubmit = reportingTo("try-error", async () => {
  const values = (group) => Object.fromEntries(group.map(({ name, read }) => [name, read()]));
  const body = { ...values(fields.keys), features: values(fields.inputs) };
  try {
    showScores(await call("POST", "v1/try", { body }));
  } catch (error) {
    byId("tried").hidden = true;
    throw error;
  }
});

export function setUpWhatIf(latest) {
  byId("try").hidden = document.querySelector('[href="#try"]').hidden = !latest.model_created;
  const shape = (each) => JSON.stringify([each?.keys, each?.request_inputs]);
  if (shape(latest) !== shape(setup)) {
    fields = { keys: latest.keys.map(keyField), inputs: latest.request_inputs.map(inputField) };
    const all = [...fields.keys, ...fields.inputs];
    byId("try-fields").replaceChildren(
      ...all.map(({ name, node }) => element("label", {}, name, node)),
    );
  }
  setup = latest;
}

/** Ids go as text, which every type of key takes, and which loses no digit. */
function keyField(name) {
  const node = element("input", {
    required: true,
    placeholder: "such as 12349",
    autocapitalize: "off",
  });
  return { name, node, read: () => node.value.trim() };
}

function inputField({ name, type, typical }) {
  if (type === "bool") {
    const node = element(
      "select",
      {},
      new Option("false"),
      new Option("true", "true", typical, typical),
    );
    return { name, node, read: () => node.value === "true" };
  }
  const isText = TEXT_TYPES.includes(type);
  const node = element("input", {
    ...(!isText && { type: "number", step: "any" }),
    value: typical ?? "",
  });
  return {
    name,
    node,
    read: () => (node.value === "" ? null : isText ? node.value : node.valueAsNumber),
  };
}

const row = (...cells) => element("tr", {}, ...cells);
const head = (...names) =>
  element("thead", {}, row(...names.map((name) => element("th", { scope: "col" }, name))));
const sourceName = (source) => source ?? "reject";
const scoreText = (score) => (Math.abs(score) < 10 ? score.toFixed(3) : number(score, 5));

function caseName(lost) {
  if (!lost.length) return "As it is now";
  return lost.length > 1 ? "If every view timed out" : `If ${lost[0]} timed out`;
}

function showScores({ lost, policies }) {
  const isDefault = ({ name }) => name === setup.default_policy;
  const ordered = policies.toSorted((one, other) => isDefault(other) - isDefault(one));
  const [actual] = ordered[0].results;
  const rows = ordered.map((policy) =>
    row(
      element(
        "th",
        { scope: "row" },
        policy.name,
        isDefault(policy) && element("small", {}, "default"),
      ),
      ...policy.results.map((result, at) => {
        const title = `${caseName(lost[at])}, under ${policy.name}`;
        return element("td", {}, scoreButton(result, actual, title));
      }),
    ),
  );
  byId("scores").replaceChildren(
    head("Policy", ...lost.map(caseName)),
    element("tbody", {}, ...rows),
  );
  byId("tried").hidden = false;
  byId("scores").querySelector("button").click();
}

function likeliestClass({ scores }) {
  return (
    scores &&
    Object.keys(scores).reduce((best, name) => (scores[name] > scores[best] ? name : best))
  );
}

function scoreButton(result, actual, title) {
  const all = new Set(Object.values(result.views).map(({ source }) => sourceName(source)));
  if (all.size > 1) all.delete("store");
  const sources = [...all].flatMap((source) => [" ", swatch(source), source]);
  const button = element("button", { type: "button", ariaPressed: "false" });
  if (result.score === null) {
    button.append("no score");
  } else {
    const likeliest = likeliestClass(result);
    button.append(element("b", {}, likeliest && `${likeliest}: `, scoreText(result.score)));
    const shift = result.score - actual.score;
    const isComparable = actual.score !== null && likeliest === likeliestClass(actual);
    if (isComparable && Math.abs(shift) >= 0.0005) {
      const signed = `${shift < 0 ? "−" : "+"}${scoreText(Math.abs(shift))}`;
      button.append(element("span", { className: "shift" }, signed));
    }
  }
  button.append(element("small", {}, ...sources));
  button.onclick = () => {
    for (const each of byId("scores").querySelectorAll("button"))
      each.ariaPressed = each === button;
    showFeatures(result, title);
  };
  return button;
}

function showFeatures(result, title) {
  const id = setup.keys.map((key) => result[key]).join(", ");
  fill(byId("seen-title"), `What the model saw for ${id}`);
  const classes = Object.entries(result.score === null ? {} : (result.scores ?? {}));
  const notes = [
    title,
    classes.map(([name, score]) => `${name} ${scoreText(score)}`).join(", "),
    result.error,
  ];
  fill(
    byId("seen-note"),
    [...notes.filter(Boolean), "Choose a score above to see its values."].join(". "),
  );
  const shown = new Set();
  const featureRow = (feature, ...provenance) => {
    shown.add(feature);
    const value = result.features[feature] ?? "empty";
    const text = typeof value === "number" ? number(value, 6) : String(value);
    const cells = [[text], ...provenance].map((parts) => element("td", {}, ...parts));
    return row(element("th", { scope: "row" }, feature), ...cells);
  };
  const stored = setup.views.flatMap(({ name, features }) => {
    const { lookup, source, age_seconds: age } = result.views[name];
    const detail =
      age != null
        ? `, ${span(age)} old`
        : lookup === "null" && source === "fill" && ", if it was empty";
    const origin = () => [swatch(sourceName(source)), sourceName(source), detail];
    return features.map((feature) => featureRow(feature, origin(), [lookup], [name]));
  });
  const others = Object.keys(result.features)
    .filter((feature) => !shown.has(feature))
    .map((feature) =>
      featureRow(
        feature,
        [fields.inputs.some(({ name }) => name === feature) ? "request" : "computed"],
        [],
        [],
      ),
    );
  byId("seen").replaceChildren(
    head("Feature", "Value", "Source", "Lookup", "View"),
    element("tbody", {}, ...stored, ...others),
  );
}

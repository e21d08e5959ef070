// The chaos toggles, and the faults in force.

import { call, secrets } from "./api.js";
import { byId, element, fill, reportingTo } from "./dom.js";
import { counted, percent } from "./format.js";

const kind = byId("kind");
const hitsRows = () => kind.selectedOptions[0].parentElement.id === "row-kinds";

/** `refresh` polls at once, so that a change shows without a wait. */
export function listenForChaos(refresh) {
  const then = (action) => reportingTo("chaos-error", () => action().then(refresh));
  byId("token-form").onsubmit = reportingTo("chaos-error", async () => {
    await unlock();
    await refresh();
    // The form that had the focus is gone, but the user may have moved on meanwhile.
    if (!document.activeElement.closest("form:not([hidden])")) kind.focus();
  });
  byId("fault-form").onsubmit = then(() => call("POST", "v1/chaos", { body: chosenFault() }));
  byId("clear").onclick = then(() => call("DELETE", "v1/chaos"));
  kind.onchange = showFieldsOfKind;
  showFieldsOfKind();
}

export function setUpChaos({ views }) {
  byId("view").replaceChildren(
    new Option("all views", ""),
    ...views.map(({ name }) => new Option(name, name)),
  );
}

export function showChaos({ setup, faults, time }) {
  byId("chaos-off").hidden = setup.chaos;
  byId("token-form").hidden = !setup.chaos || faults !== null;
  byId("fault-form").hidden = faults === null;
  fill(byId("faults"), ...(faults ?? []).map((fault) => describe(fault, time)));
}

async function unlock() {
  const token = byId("token").value.trim();
  byId("token").value = "";
  try {
    await call("GET", "v1/chaos", { bearer: token });
  } catch (error) {
    throw [401, 403].includes(error.status) ? new Error("That is not the admin token.") : error;
  }
  secrets.token = token;
}

function showFieldsOfKind() {
  const shown = { view: hitsRows(), rate: hitsRows(), delay: kind.value === "latency" };
  for (const [id, isShown] of Object.entries(shown)) {
    byId(id).disabled = byId(id).parentElement.hidden = !isShown;
  }
}

function chosenFault() {
  const view = byId("view").value;
  return {
    kind: kind.value,
    duration_seconds: byId("duration").valueAsNumber,
    ...(hitsRows() && { rate: byId("rate").valueAsNumber / 100, views: view ? [view] : null }),
    ...(kind.value === "latency" && { delay_ms: byId("delay").valueAsNumber }),
  };
}

function describe(fault, now) {
  const left = Math.max(Math.ceil(Date.parse(fault.expires_at) / 1000 - now), 0);
  const scope = [
    fault.delay_ms && `of ${fault.delay_ms} ms`,
    (fault.features ?? fault.views) && `on ${(fault.features ?? fault.views).join(", ")}`,
    fault.rate < 1 && `for ${percent(fault.rate)} of ids`,
    "id_count" in fault && `for ${counted(fault.id_count, "id")}`,
  ];
  const countdown = `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} left`;
  const words = ["", ...scope.filter(Boolean), "· "].join(" ");
  return element("li", {}, element("b", {}, fault.kind), words, countdown);
}

// Polls the service, and hands each answer to the parts of the page.

import { call, secrets } from "./api.js";
import { listenForChaos, setUpChaos, showChaos } from "./chaos.js";
import { byId, element, fill } from "./dom.js";
import { setUpPolicies, showFacts } from "./facts.js";
import { clock } from "./format.js";
import { setUpViews, showHistory } from "./history.js";
import { setUpWhatIf } from "./what-if.js";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 10000;
const LEVELS = { idle: "Idle", healthy: "Healthy", degraded: "Degraded", failing: "Failing" };

let lastStatusTime = 0;
let shownSetup;
let timer;
let polls = 0;

async function poll() {
  clearTimeout(timer);
  const own = ++polls;
  const answer = await call("GET", `v1/status?since=${Math.floor(lastStatusTime)}`).catch(
    (error) => error,
  );
  if (own !== polls) return; // A later poll has overtaken this one.
  if (answer.status === 401) return askForKey();
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  if (answer instanceof Error) showNoContact(answer);
  else show(answer);
}

function show(status) {
  lastStatusTime = status.time;
  byId("key-form").hidden = true;
  byId("live").hidden = false;
  if (JSON.stringify(status.setup) !== shownSetup) {
    shownSetup = JSON.stringify(status.setup);
    for (const setUp of [setUpViews, setUpPolicies, setUpChaos, setUpWhatIf]) setUp(status.setup);
  }
  const { level, sentence } = status.verdict;
  announce(level, LEVELS[level], sentence, [...status.health.degraded, ...status.hints]);
  for (const part of [showHistory, showFacts, showChaos]) part(status);
}

function showNoContact(error) {
  const age = lastStatusTime ? ` What you see is from ${clock(lastStatusTime)}.` : "";
  announce("lost", "No contact", `${error.message}${age} This page keeps trying.`);
}

function askForKey() {
  const wasGiven = secrets.key || secrets.token;
  secrets.key = secrets.token = "";
  announce(
    "idle",
    "Locked",
    wasGiven ? "The service refused that key." : "This service needs its API key.",
  );
  byId("live").hidden = true;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function announce(level, word, sentence, findings = []) {
  document.title = `${word} · failsoft`;
  byId("verdict").dataset.level = level;
  fill(byId("level"), word);
  fill(byId("sentence"), sentence);
  fill(byId("findings"), ...findings.map((finding) => element("li", {}, finding)));
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  secrets.key = byId("key").value.trim();
  byId("key").value = "";
  poll();
};
document.onvisibilitychange = () => byId("live").hidden || poll();
listenForChaos(poll);
poll();

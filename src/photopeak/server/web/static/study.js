// The study's page: keeps the viewer and the panel in step with the server, and acts on it.

import { $, STATES, call, copy, element, fill, isTyping, live, toast } from "./common.js";
import { showDetails } from "./details.js";
import { showReview } from "./findings.js";
import { Viewer } from "./viewer.js";

const { id: studyId, destination } = $("#study").dataset;
const base = `/api/studies/${encodeURIComponent(studyId)}`;
const viewer = new Viewer(addAt);
let study;
let selected;

const refresh = live(() => call("GET", base), show, (error) => {
  if (error.status === 404) fill($("#study"), element("p.empty", {}, error.message));
  else toast(error.message);
});

const findings = () => study.result?.findings ?? [];
const isOpen = () => Boolean(study.result) && !study.result.signature;
const versionBase = () => `${base}/versions/${study.version}`;

function show(next) {
  const before = study;
  study = next;
  if (study.version !== before?.version) {
    selected = findings()[0]?.id;
    if (study.version) viewer.open(versionBase(), findings()[0]?.measured.peak_lps_mm);
    else viewer.extent = null;
    if (before?.version) toast("A new analysis has replaced the result that you had open.", "review");
    $("#question").close("");
  }
  if (study.state !== before?.state && study.message) $("#rerun-section").open = true;
  $("#viewer").hidden = !study.result;
  $("#no-images").hidden = Boolean(study.result);
  $("#no-images").textContent = `${STATES[study.state]}. The images are shown once there is a result.`;
  $("#add").disabled = !isOpen();
  if (!isOpen()) setAdding(false);
  showDetails(study, base);
  showSelection();
}

function showSelection() {
  showReview(study, selected, actions);
  viewer.update({ findings: findings(), revision: study.result?.revision, selected });
}

function select(id) {
  selected = id;
  showSelection();
  viewer.goTo(findings().find((one) => one.id === id).measured.peak_lps_mm);
  $(`#finding-${id}`).scrollIntoView({ block: "nearest" });
}

function selectNeighbour(step) {
  const ids = findings().map((one) => one.id);
  if (ids.length) select(ids.at((ids.indexOf(selected) + step) % ids.length));
}

let lastChange = Promise.resolve();

/** Changes reach the server in the order that they were made, however fast the keys come. */
function change(method, path, body) {
  const done = lastChange.then(() => call(method, path, body)).finally(refresh);
  lastChange = done.catch(() => {});
  return done;
}

/** Gives the note, or null if the reader thinks better of it. */
function ask(title, text, yes, hasNote = false) {
  const dialog = $("#question");
  const [heading, body, label, note, confirm] = dialog.querySelectorAll("h2, pre, label, input, .primary");
  [heading.textContent, body.textContent, confirm.textContent] = [title, text, yes];
  [label.hidden, note.value, dialog.returnValue] = [!hasNote, "", ""];
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? note.value : null)));
}

const patient = () => [study.patient_name, study.patient_id, study.date].filter(Boolean).join(" · ");

const actions = {
  destination,
  select,
  decide: (id, verdict, site) => change("PUT", `${versionBase()}/findings/${id}/verdict`, { verdict, site }),
  rethreshold: (id, threshold) =>
    change(threshold ? "PUT" : "DELETE", `${versionBase()}/findings/${id}/threshold`, threshold ?? undefined),
  remove: (id) => change("DELETE", `${versionBase()}/findings/${id}`),
  sendAgain: () => change("POST", `${base}/deliveries`),
  async acknowledge(alert) {
    const path = `${versionBase()}/alerts/${alert.key}`;
    const note = await ask("Acknowledge", `${alert.text}\nThis stays in the report, with your name.`, "Acknowledge", true);
    if (note !== null) await change("PUT", path, { note });
  },
  async sign() {
    // What is signed is what the dialog shows, whatever a colleague changes meanwhile.
    const [path, { revision }] = [`${versionBase()}/signature`, study.result];
    const text = study.text.split("\n").slice(0, -1).join("\n");
    const note = await ask(patient(), text, destination ? `Sign off and send to ${destination}` : "Sign off", true);
    if (note !== null) await change("PUT", path, { revision, note });
  },
  async reopen() {
    const path = `${versionBase()}/signature`;
    const text = "The sign-off is withdrawn, and whatever was sent is marked as superseded.";
    if ((await ask("Reopen this result?", text, "Reopen")) !== null) await change("DELETE", path);
  },
};

function setAdding(isAdding) {
  $("#add").ariaPressed = String(isAdding);
}

async function addAt(point) {
  if ($("#add").ariaPressed !== "true") return;
  setAdding(false);
  const result = await change("POST", `${versionBase()}/findings`, { point_lps_mm: point });
  select(result.findings.at(-1).id);
}

function decideSelected(verdict, site) {
  const finding = findings().find((one) => one.id === selected);
  if (!finding || !isOpen()) return;
  if (finding.origin === "added" && verdict === "rejected") actions.remove(selected);
  else actions.decide(selected, verdict, site);
}

$("#add").onclick = () => setAdding($("#add").ariaPressed !== "true");
$("#help").onclick = () => $("#keys").showModal();
$("#copy").onclick = () => copy($("#text"));
$("#rerun").onsubmit = async (event) => {
  event.preventDefault();
  const given = [...event.target.elements].filter((field) => field.name && field.value.trim());
  const options = given.map((field) => [field.name, field.type === "number" ? field.valueAsNumber : field.value]);
  const text = "A new version starts its review afresh, and any sign-off becomes void. This version is kept.";
  if (study.result?.revision && (await ask("Run again?", text, "Run again")) === null) return;
  await change("POST", `${base}/analyses`, Object.fromEntries(options));
  $("#rerun-section").open = false;
  $("#panel").scrollTop = 0;
};
$("#delete").onclick = async () => {
  const text = `${patient()}\nIts images, results and reviews go for good. What was sent stays at the destination.`;
  if ((await ask("Delete this study?", text, "Delete")) === null) return;
  await call("DELETE", base);
  location.assign("/");
};
$("#next-study").onclick = async () => {
  const { studies } = await call("GET", "/api/studies?show=unsigned&limit=1000");
  const readable = studies.filter((one) => one.version || one.category === "problem").map((one) => one.id);
  const next = readable[readable.indexOf(studyId) + 1];
  location.assign(next ? `/studies/${next}` : "/");
};

const keys = {
  ...viewer.keys,
  n: () => selectNeighbour(1),
  p: () => selectNeighbour(-1),
  a: () => decideSelected("accepted"),
  r: () => decideSelected("rejected"),
  1: () => decideSelected("accepted", "lung"),
  2: () => decideSelected("accepted", "node"),
  3: () => decideSelected("accepted", "other"),
  m: () => $("#add").click(),
  s: () => $("#sign")?.click(),
  escape: () => setAdding(false),
  "?": () => $("#help").click(),
};
document.onkeydown = (event) => {
  const act = keys[event.key.toLowerCase()];
  if (!act || !viewer.extent || isTyping(event)) return;
  event.preventDefault();
  act();
};

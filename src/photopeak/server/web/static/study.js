// The study's page: keeps the viewer and the panel in step with the server, and takes the keys.

import { $, STATES, call, copy, element, fill, isTyping, live, toast } from "./common.js";
import { PriorImages } from "./beside.js";
import { onCorrection, showCorrections } from "./corrections.js";
import { actionsOn } from "./desk.js";
import { showDetails } from "./details.js";
import { showDismissed } from "./dismissed.js";
import { obstacleToSigning, showReview } from "./findings.js";
import { showFollowUp } from "./follow-up.js";
import { showNews } from "./news.js";
import { showProblems } from "./question.js";
import { isForLostField, steadily } from "./steady.js";
import { showTicking } from "./ticking.js";
import { Viewer } from "./viewer.js";

const { id: studyId, user, destination, archive } = $("#study").dataset;
const base = `/api/studies/${encodeURIComponent(studyId)}`;
const mayReview = document.body.dataset.role !== "viewer";
const viewer = new Viewer($("#panes"), addAt, () => steadily(showPanel));
const priorImages = new PriorImages(viewer);
const page = { refresh: live(() => call("GET", base), show, showRefusal) };
const actions = actionsOn(page, base, { user, destination });
const ticked = new Set();
let selected;
let isPlacing = false;

const findings = () => page.study.result?.findings ?? [];
const selectedFinding = () => findings().find((one) => one.id === selected);
const isOpen = () => Boolean(page.study.result) && !page.study.result.signature;
const isAdding = () => $("#add").ariaPressed === "true";
const setAdding = (wanted) => ($("#add").ariaPressed = String(wanted));

function showRefusal(error) {
  if (error.status !== 404) return toast(error.message);
  viewer.extent = null;
  fill($("#study"), element("p.empty", {}, error.message));
}

function show(study) {
  const [before, place] = [page.study, page.study && selectedFinding()?.measured.peak_lps_mm];
  page.study = study;
  if (study.version !== before?.version) {
    const distance = (one) => (place ? Math.hypot(...one.measured.peak_lps_mm.map((mm, i) => mm - place[i])) : 0);
    ticked.clear();
    selected = findings().toSorted((a, b) => distance(a) - distance(b))[0]?.id;
    if (study.version) viewer.open(`${base}/versions/${study.version}`, selectedFinding()?.measured.peak_lps_mm);
    if (before?.version) toast("A new analysis has replaced the result that you had open.", "review");
  }
  for (const id of ticked) if (!isOpen() || !findings().some((one) => one.id === id)) ticked.delete(id);
  $("#viewer").hidden = !study.result;
  $("#no-images").hidden = Boolean(study.result);
  $("#no-images").textContent = `${STATES[study.state]}. The images are shown once there is a result.`;
  $("#add").disabled = !isOpen();
  if (!isOpen()) setAdding(false);
  steadily(() => {
    showPanel();
    showDetails(study, base);
    showCorrections(study);
  });
  showProblems();
}

function showPanel() {
  showNews(page.study, showPanel);
  const desk = { ...actions, user, destination, select, selected, tick, ticked, hasImages: Boolean(viewer.extent) };
  showReview(page.study, desk);
  showTicking(page.study.result, desk);
  showDismissed(page.study.result, (point) => viewer.goTo(point), promote);
  const dismissed = $("#dismissed-section").open ? (page.study.result?.dismissed ?? []) : [];
  viewer.update({ findings: findings(), dismissed, revision: page.study.result?.revision, selected });
  priorImages.show(page.study, selected);
  showFollowUp(page.study, { ...desk, archive, mayReview, priorImages, toggleBeside, goTo: (point) => viewer.goTo(point) });
}

function toggleBeside() {
  priorImages.isWanted = !priorImages.isWanted;
  steadily(showPanel);
}

function tick(ids, isTicked) {
  for (const id of ids) ticked[isTicked ? "add" : "delete"](id);
  steadily(showPanel);
}

async function promote(point) {
  const { id } = (await actions.add(point)).findings.at(-1);
  selected = id;
  steadily(showPanel);
  viewer.goTo(point);
  toast(`It is now finding ${id}, and counts.`, "signed");
}

function select(id) {
  selected = id;
  steadily(showPanel, false);
  if (selectedFinding()) viewer.goTo(selectedFinding().measured.peak_lps_mm);
}

function bringUp(id) {
  select(id);
  $(`#finding-${id}`)?.scrollIntoView({ block: "nearest" });
}

function selectNeighbour(step) {
  const ids = findings().map((one) => one.id);
  if (ids.length) bringUp(ids.at((ids.indexOf(selected) + step) % ids.length));
}

async function addAt(point) {
  if (!isAdding()) return;
  setAdding(false);
  isPlacing = true;
  const result = await actions.add(point).finally(() => (isPlacing = false));
  bringUp(result.findings.at(-1).id);
}

/** A key for the selected finding. One that was meant for a finding still being added must not reach another. */
const onSelected = (act) => () => {
  if (isAdding() || isPlacing) toast("That key did nothing: the new finding is not there yet.", "review");
  else if (!selectedFinding()) toast("No finding is selected.", "review");
  else act(selected);
};

function sign() {
  const obstacle = isOpen() ? obstacleToSigning(page.study, true) : "This result is signed off already.";
  if (obstacle) toast(obstacle, "review");
  else actions.sign();
}

onCorrection(actions.correct);
$("#add").onclick = () => setAdding(!isAdding());
$("#dismissed-section").ontoggle = showPanel;
$("#help").onclick = () => $("#keys").showModal();
$("#copy").onclick = () => copy($("#text"));
$("#delete").onclick = actions.delete;
$("#next-study").onclick = async () => {
  const { studies } = await call("GET", "/api/studies?show=unsigned&limit=1000");
  const readable = studies.filter((one) => one.version || one.category === "problem").map((one) => one.id);
  const next = readable[readable.indexOf(studyId) + 1];
  location.assign(next ? `/studies/${next}` : "/");
};

const lookingKeys = {
  ...viewer.keys,
  b: toggleBeside,
  n: () => selectNeighbour(1),
  p: () => selectNeighbour(-1),
  escape: () => setAdding(false),
  "?": () => $("#help").click(),
};
const reviewingKeys = {
  a: onSelected((id) => actions.decide(id, "accepted")),
  r: onSelected((id) => actions.decide(id, "rejected")),
  1: onSelected((id) => actions.decide(id, "accepted", "lung")),
  2: onSelected((id) => actions.decide(id, "accepted", "node")),
  3: onSelected((id) => actions.decide(id, "accepted", "other")),
  c: onSelected(actions.confirm),
  t: onSelected((id) => isOpen() && tick([id], !ticked.has(id))),
  u: actions.undo,
  m: () => $("#add").click(),
  s: sign,
};
document.onkeydown = (event) => {
  const key = event.key?.toLowerCase();
  if (key === "escape" && event.target.matches("aside form *")) event.target.blur();
  const isUndo = key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
  if (!viewer.extent || isTyping(isUndo ? { target: event.target } : event) || isForLostField(event)) return;
  const reviewing = mayReview && reviewingKeys[isUndo ? "u" : key];
  const act = reviewing || (!isUndo && lookingKeys[key]);
  if (!act) return;
  event.preventDefault();
  if (!(reviewing && event.repeat)) act();
};

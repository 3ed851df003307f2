import { $, CATEGORIES, STATES, call, element, fill, isTyping, live, moment, toast } from "./common.js";

const PAGE = 100;
const FILTERS = { unsigned: "To read", ...CATEGORIES, undelivered: "Not delivered", all: "All", fetched: "Priors from PACS" };
// Kept with the browser's history, so that Back brings it back, and out of the address.
const view = history.state ?? { show: sessionStorage.show ?? "unsigned", search: "", offset: 0 };
const counted = (count) => (count === 1 ? "1 study" : `${count} studies`);
$("#search").value = view.search;

const refresh = live(async () => {
  const asked = { ...view, limit: PAGE };
  const [list, status] = await Promise.all([
    call("GET", `/api/studies?${new URLSearchParams(asked)}`),
    call("GET", "/api/status"),
  ]);
  return { asked, ...list, isDiskFull: status.is_disk_full, aeTitle: status.ae_title };
}, show);

function change(changes) {
  Object.assign(view, { offset: 0 }, changes);
  history.replaceState(view, "");
  refresh();
}

function show({ asked, studies, total, counts, isDiskFull, aeTitle }) {
  if (!studies.length && asked.offset) return change({});
  const all = Object.keys(CATEGORIES).reduce((sum, name) => sum + counts[name], 0);
  const sizes = { ...counts, all, unsigned: all - counts.signed - counts.not_applicable };
  const focused = document.activeElement.id;
  fill($("#filters"), Object.keys(FILTERS).map((name) => filterButton(name, sizes[name], asked.show)));
  fill($("#studies"), studies.map(studyRow));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  $("#disk").hidden = !isDiskFull;
  $("#empty").hidden = total > 0;
  $("#empty").textContent = all
    ? "No study matches."
    : `No studies yet. Send a PET/CT to the DICOM node ${aeTitle}, or upload a zip.`;
  $("#pages").hidden = total <= PAGE;
  $("#range").textContent = `${asked.offset + 1} to ${asked.offset + studies.length} of ${total}`;
  $("#earlier").disabled = !asked.offset;
  $("#later").disabled = asked.offset + PAGE >= total;
}

function filterButton(name, size, shown) {
  if (!size && !["unsigned", "all", shown].includes(name)) return null;
  const onclick = () => change({ show: (sessionStorage.show = name) });
  const tone = name === "undelivered" ? "problem" : name;
  const properties = { id: `show-${name}`, onclick, ariaPressed: String(name === shown) };
  return element(`button.${tone}`, properties, FILTERS[name], element("b", {}, `${size}`));
}

function studyRow(study) {
  const name = study.patient_name || "No name";
  const link = element("a.clipped", { id: `study-${study.id}`, href: `/studies/${study.id}`, title: name }, name);
  const state = STATES[study.state];
  const hasResult = ["identity", "lesions", "review", "no_findings", "signed"].includes(study.category);
  const line = (kind, text) => text && element(`div.clipped.${kind}`, { title: text }, text);
  const { text: account, tone } = study.account;
  const cells = [
    element("span.tag", {}, study.is_fetched ? "Prior from PACS" : hasResult ? CATEGORIES[study.category] : (state ?? CATEGORIES[study.category])),
    link,
    [line("", study.patient_id), line("quiet", study.accession)],
    [study.date, line("quiet", study.description)],
    [
      line("", hasResult && study.summary),
      line("response", hasResult && study.response && `Response: ${study.response}`),
      line("account.review", study.notice && `Since the sign-off: ${study.notice}`),
      line("", study.message),
      line("quiet", hasResult && state),
      line(tone ? `account.${tone}` : "quiet", account),
    ],
    moment(study.received_at),
  ];
  const onclick = ({ target }) => {
    if (target !== link && !getSelection().toString()) link.click();
  };
  return element(`tr.${study.is_fetched ? "" : study.category}`, { onclick }, cells.map((cell) => element("td", {}, cell)));
}

const links = () => [...document.querySelectorAll("#studies a")];

let uploading = Promise.resolve();

/** One after another, each with a line that stays until it is dismissed. */
function upload(files) {
  if (document.body.dataset.role === "viewer") return toast("A viewer cannot upload. Ask an administrator.");
  for (const file of files) {
    const line = element("li.quiet", {}, `${file.name}: uploading…`);
    $("#uploads ul").append(line);
    $("#uploads").hidden = false;
    uploading = uploading.then(async () => Object.assign(line, await outcomeOf(file)));
  }
  $("#file").value = "";
}

async function outcomeOf(file) {
  try {
    const address = `/api/studies?${new URLSearchParams({ name: file.name })}`;
    const { studies, unchanged, left_out: leftOut, damaged } = await call("POST", address, file);
    refresh();
    const parts = [
      studies.length > unchanged.length && `received ${counted(studies.length - unchanged.length)}`,
      unchanged.length && `${counted(unchanged.length)} already here`,
      leftOut.length && `not received, since only zips are opened: ${leftOut.join(", ")}`,
      damaged.length && `left out as damaged, and not needed: ${damaged.slice(0, 3).join(", ")}${damaged.length > 3 ? ` and ${damaged.length - 3} more` : ""}`,
    ];
    return { className: leftOut.length ? "problem" : damaged.length ? "review" : "signed", textContent: `${file.name}: ${parts.filter(Boolean).join("; ")}.` };
  } catch (error) {
    const cause = error.status ? error.message : "The connection failed, or it is a folder. Send a zip again.";
    return { className: "problem", textContent: `${file.name}: not received. ${cause}` };
  }
}

function dismissUploads() {
  for (const line of document.querySelectorAll("#uploads li:not(.quiet)")) line.remove();
  $("#uploads").hidden = !$("#uploads li");
}

/** Delete is offered only for the age whose loss is on show. */
async function countOld() {
  const field = $("#tidying input");
  const days = field.value;
  Object.assign($("#delete-old"), { disabled: true, textContent: "Delete" });
  $("#loss").textContent = "";
  if (!days || !field.validity.valid) return;
  const old = await call("GET", `/api/old-studies?older_than_days=${days}`).catch((error) => {
    $("#loss").textContent = error.message;
  });
  if (!old || field.value !== days) return;
  fill($("#loss"), [
    old.count ? `${counted(old.count)} will be deleted.` : "No study will be deleted.",
    old.unsigned && `Not yet signed off: ${old.unsigned}.`,
    old.undelivered && `With a current result that has not wholly reached PACS: ${old.undelivered}.`,
    old.kept && `Kept, since there is work or sending to do: ${old.kept}.`,
  ].map((text) => text && element("div", {}, text)));
  if (!old.count) return;
  const onclick = () => deleteOld(days, old.count);
  Object.assign($("#delete-old"), { disabled: false, textContent: `Delete ${counted(old.count)}`, onclick });
}

async function deleteOld(days, expected) {
  $("#delete-old").disabled = true;
  try {
    const { count } = await call("DELETE", `/api/studies?older_than_days=${days}&expected=${expected}`);
    $("#tidying").close();
    toast(`Deleted ${counted(count)}.`, "signed");
    refresh();
  } catch (error) {
    await countOld();
    $("#loss").prepend(element("div.problem", {}, `Nothing was deleted. ${error.message}`));
  }
}

// A search looks through every study, since the one that is sought may be signed off.
$("#search").oninput = ({ target: { value } }) =>
  change({ search: value, show: value ? "all" : (sessionStorage.show ?? "unsigned") });
$("#earlier").onclick = () => change({ offset: Math.max(view.offset - PAGE, 0) });
$("#later").onclick = () => change({ offset: view.offset + PAGE });
$("#upload").onclick = () => $("#file").click();
$("#file").onchange = () => upload([...$("#file").files]);
$("#uploads button").onclick = dismissUploads;
addEventListener("beforeunload", (event) => $("#uploads li.quiet") && event.preventDefault());
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  upload([...event.dataTransfer.files]);
};
$("#tidy").onclick = () => {
  $("#tidying").showModal();
  countOld();
};
$("#tidying input").oninput = countOld;
document.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && !$("dialog[open]")) links()[links().indexOf(document.activeElement) + step]?.focus();
  else if (event.key === "/" && !isTyping(event)) $("#search").focus();
  else return;
  event.preventDefault();
};

import { $, CATEGORIES, DELIVERIES, STATES, call, element, fill, isTyping, live, moment, toast } from "./common.js";

const PAGE = 100;
const FILTERS = { unsigned: "To read", ...CATEGORIES, undelivered: "Not delivered", all: "All" };
const view = { show: sessionStorage.show ?? "unsigned", search: "", offset: 0 };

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
  refresh();
}

function show({ asked, studies, total, counts, isDiskFull, aeTitle }) {
  if (!studies.length && asked.offset) return change({});
  const all = Object.keys(CATEGORIES).reduce((sum, name) => sum + counts[name], 0);
  const sizes = { ...counts, all, unsigned: all - counts.signed };
  const focused = document.activeElement.getAttribute("href");
  fill($("#filters"), Object.keys(FILTERS).map((name) => filterButton(name, sizes[name], asked.show)));
  fill($("#studies"), studies.map(studyRow));
  links().find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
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
  const properties = { onclick, ariaPressed: String(name === shown) };
  return element(`button.${tone}`, properties, FILTERS[name], element("b", {}, `${size}`));
}

function studyRow(study) {
  const link = element("a", { href: `/studies/${study.id}` }, study.patient_name || "No name");
  const state = STATES[study.state];
  const hasResult = ["identity", "lesions", "review", "no_findings", "signed"].includes(study.category);
  const remarks = [hasResult && state, study.delivery && `Results ${DELIVERIES[study.delivery]}`];
  const quiet = (...texts) => element("div.quiet", {}, texts.filter(Boolean).join(" · "));
  const outdated = study.is_outdated_at_destination && element("span.tag.review", {}, "What was sent is superseded");
  const cells = [
    element("span.tag", {}, hasResult ? CATEGORIES[study.category] : state),
    link,
    [study.patient_id, quiet(study.accession)],
    [study.date, quiet(study.description)],
    [hasResult && study.summary, element("div", {}, study.message), quiet(...remarks), outdated],
    moment(study.received_at),
  ];
  const onclick = ({ target }) => {
    if (target !== link && !getSelection().toString()) link.click();
  };
  return element(`tr.${study.category}`, { onclick }, cells.map((cell) => element("td", {}, cell)));
}

const links = () => [...document.querySelectorAll("#studies a")];

async function upload(file) {
  if (!file || $("#upload").disabled) return;
  Object.assign($("#upload"), { disabled: true, textContent: "Uploading…" });
  try {
    const { studies } = await call("POST", "/api/studies", file);
    toast(`Received ${studies.length === 1 ? "1 study" : `${studies.length} studies`}.`, "signed");
    refresh();
  } finally {
    Object.assign($("#upload"), { disabled: false, textContent: "Upload a zip" });
    $("#file").value = "";
  }
}

// A search looks through every study, since the one that is sought may be signed off.
$("#search").oninput = ({ target: { value } }) =>
  change({ search: value, show: value ? "all" : (sessionStorage.show ?? "unsigned") });
$("#earlier").onclick = () => change({ offset: Math.max(view.offset - PAGE, 0) });
$("#later").onclick = () => change({ offset: view.offset + PAGE });
$("#upload").onclick = () => $("#file").click();
$("#file").onchange = () => upload($("#file").files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
};
$("#tidy").onclick = () => $("#tidying").showModal();
$("#tidying form").onsubmit = async (event) => {
  event.preventDefault();
  $("#tidying").close();
  const { count } = await call("DELETE", `/api/studies?older_than_days=${event.target.days.value}`);
  toast(`Deleted ${count === 1 ? "1 study" : `${count} studies`}.`, "signed");
  refresh();
};
document.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && !$("dialog[open]")) links()[links().indexOf(document.activeElement) + step]?.focus();
  else if (event.key === "/" && !isTyping(event)) $("#search").focus();
  else return;
  event.preventDefault();
};

// What every page uses. Text reaches the page only as text nodes, never as markup.

export const $ = (selector) => document.querySelector(selector);

export const CATEGORIES = {
  identity: "Identity alert",
  problem: "Refused or failed",
  lesions: "Lesions",
  review: "Review",
  no_findings: "No findings",
  in_progress: "In progress",
  signed: "Signed off",
  not_applicable: "Not applicable",
};

export const STATES = {
  receiving: "Receiving",
  waiting: "Waiting",
  queued: "Queued",
  analysing: "Analysing",
  refused: "Refused",
  failed: "Failed",
  not_applicable: "Not applicable",
};

export const DELIVERIES = {
  preparing: "being written",
  ready: "written",
  queued: "not yet delivered",
  sent: "sent",
  partly_sent: "partly sent",
  failed: "could not be written",
  cancelled: "withdrawn",
};

export class Refusal extends Error {
  constructor(status, { cause, remedy }) {
    super(`${cause} ${remedy}`);
    this.status = status;
  }
}

export async function call(method, path, body) {
  const isFile = body instanceof Blob;
  const response = await fetch(path, {
    method,
    headers: {
      "X-CSRF-Token": $("meta[name=csrf-token]").content,
      "Content-Type": isFile ? "application/zip" : "application/json",
    },
    body: isFile ? body : JSON.stringify(body),
  });
  if (response.status === 401) location.assign(`/login?next=${location.pathname}`);
  if (response.ok) return response.status === 204 ? null : response.json();
  const unexplained = { cause: `The server failed (${response.status}).`, remedy: "See its log." };
  throw new Refusal(response.status, await response.json().catch(() => unexplained));
}

export function element(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  made.classList.add(...classes.filter(Boolean));
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

export function table(header, rows) {
  const row = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th")(header), rows.map(row("td")));
}

export const fixed = (value, digits = 1) => value?.toFixed(digits) ?? "–";

export const moment = (text) =>
  new Date(text).toLocaleString("sv-SE", { dateStyle: "short", timeStyle: "short" });

let toastTimer;

export function toast(text, tone = "problem") {
  Object.assign($("#toast"), { textContent: text, className: tone, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 4000 + 50 * text.length);
}

/** The clipboard API needs TLS, which a department's server may lack. */
export function copy(node) {
  getSelection().selectAllChildren(node);
  if (document.execCommand("copy")) toast("Copied.", "signed");
}

/** Keeps a page live, and says so when it is not. No answer replaces a newer one. */
export function live(load, show, refused = (error) => toast(error.message)) {
  let [asked, answered] = [0, 0];
  let shown;
  async function refresh() {
    const turn = ++asked;
    try {
      const answer = await load();
      $("#offline").hidden = true;
      if (turn < answered) return;
      answered = turn;
      const text = JSON.stringify(answer);
      if (text === shown) return;
      shown = text;
      show(answer);
    } catch (error) {
      if (error instanceof Refusal) refused(error);
      else $("#offline").hidden = false;
    }
  }
  async function poll() {
    if (!document.hidden || !shown) await refresh();
    setTimeout(poll, 2000);
  }
  document.addEventListener("visibilitychange", refresh);
  poll();
  return refresh;
}

/** Whether a key press is meant for a field, a dialog or the browser. */
export function isTyping(event) {
  const inField = event.target.matches("input:not([type=range], [type=checkbox]), select");
  return inField || event.ctrlKey || event.metaKey || event.altKey || Boolean($("dialog[open]"));
}

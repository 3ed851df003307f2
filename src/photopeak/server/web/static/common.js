// What every page uses. Text reaches the page only as text nodes, never as markup.

export const $ = (selector) => document.querySelector(selector);

export const CATEGORIES = {
  identity: "Identity alert",
  problem: "Refused or failed",
  lesions: "Lesions or hot foci",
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

const PATIENCE_MS = 60_000;
const FAILURE_SHOWN_MS = 20_000;

/** The server's, or the page's own. `field` names the input at fault. */
export class Refusal extends Error {
  constructor(status, { cause, remedy, field }) {
    super(`${cause} ${remedy}`);
    Object.assign(this, { status, field });
  }
}

/** Its status is 503 if the server could not be reached. */
export async function call(method, path, body) {
  const isFile = body instanceof Blob;
  const unanswered = () => {
    const remedy = method === "GET" ? "Check the network." : "That may not have been saved: check the network, and try again.";
    throw new Refusal(503, { cause: "The server does not answer.", remedy });
  };
  const response = await fetch(path, {
    method,
    headers: {
      "X-CSRF-Token": $("meta[name=csrf-token]").content,
      "Content-Type": isFile ? "application/zip" : "application/json",
    },
    body: isFile ? body : JSON.stringify(body),
    signal: isFile ? null : AbortSignal.timeout(PATIENCE_MS),
  }).catch(unanswered);
  if (response.status === 401) location.assign(`/login?next=${location.pathname}`);
  if (response.ok) return response.status === 204 ? null : response.json().catch(unanswered);
  const unexplained = { cause: `The server failed (${response.status}).`, remedy: "See its log." };
  throw new Refusal(response.status, await response.json().catch(() => unexplained));
}

const given = new WeakMap();
const present = (children) => children.flat(Infinity).filter(Boolean);

export function element(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  made.classList.add(...classes.filter(Boolean));
  given.set(made, properties);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
  return parent;
}

/** As `fill`, but the nodes that are there stay, and with them the focus and what is typed. */
export function patch(parent, ...children) {
  const spare = new Map([...parent.childNodes].map((old) => [roleOf(old), []]));
  for (const old of parent.childNodes) spare.get(roleOf(old)).push(old);
  const nodes = present(children).map((child) => {
    const next = child instanceof Node ? child : new Text(child);
    const old = spare.get(roleOf(next))?.shift();
    return old ? renewed(old, next) : next;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  nodes.forEach((node, index) => {
    // A node that is moved loses the focus, so its neighbours move instead.
    const holdsFocus = node.contains(document.activeElement);
    while (holdsFocus && parent.childNodes[index] !== node) node.after(parent.childNodes[index]);
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** A button never turns into one that does something else. */
function roleOf(node) {
  const name = node.id || node.name || (node.nodeName === "BUTTON" && node.textContent);
  return `${node.nodeName} ${name} ${Object.keys(given.get(node) ?? {})}`;
}

function renewed(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const [name, value] of Object.entries(given.get(next))) {
    if (value !== given.get(old)[name]) old[name] = value;
  }
  given.set(old, given.get(next));
  old.className = next.className;
  patch(old, ...next.childNodes);
  return old;
}

/** For an action, so a viewer is not shown it. */
export const button = (text, onclick, disabled = false) => element("button.needs-reader", { type: "button", onclick, disabled }, text);

export function table(header, rows) {
  const row = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th")(header), rows.map(row("td")));
}

export const fixed = (value, digits = 1) => value?.toFixed(digits) ?? "–";

/** In the server's zone, as in the reports, wherever the browser is. */
export const moment = (iso) => `${iso.slice(0, 10)} ${iso.slice(11, 16)} UTC${iso.match(/[+-]\d\d:\d\d$/) ?? ""}`;

/** The number in a field, with a decimal point or comma, and perhaps followed by its unit. */
export function typedNumber(field, unit) {
  const text = field.value.normalize("NFKC").trim();
  const [, digits, typedUnit] = text.match(/^(\d+[.,]?\d*|[.,]\d+)\s*(\D*)$/) ?? [];
  const refusal = (cause, remedy) => new Refusal(422, { cause, remedy, field: field.name });
  if (!digits || !["", unit.toLowerCase()].includes(typedUnit.toLowerCase())) {
    throw refusal(`"${text}" is not a number in ${unit}.`, "Give one such as 48.5 or 48,5.");
  }
  if (/^[1-9]\d{0,2},\d{3}$/.test(digits)) {
    throw refusal(`"${text}" may be ${digits.replace(",", ".")} or ${digits.replace(",", "")}.`, "Write it in one of those ways.");
  }
  return Number(digits.replace(",", "."));
}

/** Marks the form's field of this name as the one at fault, and no other. Gives it, if there is one. */
export function markFault(form, name) {
  for (const field of form.elements) field.ariaInvalid = name && field.name === name ? "true" : null;
  return form.querySelector("[aria-invalid]");
}

/** Messages stack, so that none hides a failure. A click puts one away. */
export function toast(text, tone = "problem") {
  const stack = $("#toast");
  const dismiss = (line) => {
    line.remove();
    stack.hidden = !stack.children.length;
  };
  const line = element(`p.${tone}`, { onclick: () => dismiss(line) }, text);
  [...stack.children].filter((one, index, all) => one.textContent === text || index < all.length - 3).forEach(dismiss);
  Object.assign(stack, { className: tone, hidden: false }).append(line);
  setTimeout(dismiss, (tone === "problem" ? FAILURE_SHOWN_MS : 4000) + 50 * text.length, line);
}

/** The clipboard API needs TLS, which a department's server may lack. */
export function copy(node) {
  getSelection().selectAllChildren(node);
  if (document.execCommand("copy")) toast("Copied.", "signed");
  else toast("The browser did not copy it. The text is selected: copy it yourself.");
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
      if (!(error instanceof Refusal)) reportError(error);
      if (error.status < 500) refused(error);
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
  const inField = event.target.matches("input:not([type=range], [type=checkbox]), select, form *");
  return inField || event.ctrlKey || event.metaKey || event.altKey || Boolean($("dialog[open]"));
}

// The part of the study's panel where it is reviewed: alerts, findings, totals and sign-off.

import { $, CATEGORIES, DELIVERIES, STATES, element, fill, fixed, moment, table } from "./common.js";

const SITES = { lung: "Lung", node: "Node", other: "Other" };
const TITLES = { lung: "Lung lesion", node: "Lymph node", other: "Other lesion" };
const PERCIST = { true: "measurable by PERCIST", false: "not measurable by PERCIST" };
const PRESETS = [[41, "percent"], [2.5, "suv"], [4, "suv"]];

const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);
const toggle = (text, isPressed, onclick) => button(text, onclick, { ariaPressed: String(isPressed) });
const marked = (action, mark) =>
  `${action} by ${mark.reader}, ${moment(mark.at)}${mark.note ? `: ${mark.note}` : "."}`;

export function showReview(study, selected, actions) {
  const { result } = study;
  const isOpen = Boolean(result) && !result.signature;
  fill($("#standing"), standing(study));
  fill($("#alerts"), result?.alerts.map((alert) => alertBanner(alert, isOpen, actions)));
  fill($("#remarks"), result && remarks(result.automatic).map((remark) => element("p", {}, remark)));
  fill($("#findings"), result?.findings.map((one) => findingCard(one, one.id === selected, isOpen, actions)));
  fill($("#totals"), result?.totals.all.count && totals(result.totals));
  fill($("#signing"), result && signing(study, actions));
}

function standing(study) {
  const { result, state, versions } = study;
  const tone = { refused: "problem", failed: "problem" }[state] ?? "review";
  const doubt = result && element("p", {}, "The result below may be out of date. It cannot be signed off or sent meanwhile.");
  const pets = study.series.filter((one) => one.modality === "PT");
  const recorded = (pet) => element("p", {}, `${pet.name}${pet.is_used ? " (used)" : ""}: ${pet.recorded}`);
  const voided = versions.findLast((one) => one.signature && one.number !== study.version);
  return [
    state !== "done" &&
      element(`div.banner.${tone}`, {}, element("b", {}, STATES[state]), study.message, doubt),
    result &&
      element(`div.${state === "done" ? result.triage : "review"}`, {}, element("h2", {}, study.text.split("\n")[0].replace(/\.$/, ""))),
    voided && !result?.signature &&
      element("p.banner.review", {}, `A new analysis voided ${voided.signature.reader}'s sign-off of version ${voided.number}.`),
    study.is_outdated_at_destination &&
      element("p.banner.review", {}, "The results at the destination are superseded, and not yet replaced."),
    new Set(pets.map((one) => one.recorded)).size > 1 &&
      element("div.banner.review", {}, element("b", {}, "The PET series' headers differ"), pets.map(recorded)),
  ];
}

/** The lack of an alert must not pass for a check that was made. */
function remarks({ identity, repairs, notes }) {
  const isChecked = ["consistent", "mismatch"].includes(identity?.verdict);
  return [...(isChecked ? [] : ["The images could not confirm this patient's identity."]), ...repairs, ...notes];
}

function alertBanner(alert, isOpen, actions) {
  const isIdentity = alert.kind === "identity";
  return element(
    `div.banner.${isIdentity ? "identity" : "review"}.${alert.acknowledged ? "acknowledged" : ""}`,
    {},
    element("p", {}, element("b", {}, `${isIdentity ? CATEGORIES.identity : "Caution"}: `), alert.text),
    alert.acknowledged
      ? element("p.quiet", {}, marked("Acknowledged", alert.acknowledged))
      : isOpen && button("Acknowledge…", () => actions.acknowledge(alert)),
  );
}

function findingCard(finding, isSelected, isOpen, actions) {
  const { id, measured, automatic, verdict, origin } = finding;
  const tone = finding.counts ? "lesions" : verdict === "rejected" ? "rejected" : "review";
  const isFocus = origin === "focus" && !finding.counts;
  const status = {
    rejected: "Rejected",
    accepted: { focus: "Promoted", added: "Added", lesion: "Accepted" }[origin],
  }[verdict] ?? (isFocus ? "To review" : "Proposed");
  const title = element("h3", {}, `${id}. ${isFocus ? "Focus" : TITLES[finding.site]}, ${measured.side}`);
  const values = ["suv_max", "suv_peak", "suv_mean", "volume_ml", "tlg_g"].map((name) => fixed(measured[name]));
  const facts = [
    `${measured.size_mm.map(Math.round).join(" × ")} mm`,
    finding.method,
    measured.sul_peak && `SULpeak ${fixed(measured.sul_peak)}`,
    PERCIST[measured.percist_measurable],
  ].filter(Boolean).join(" · ");
  const before = finding.threshold && automatic &&
    `Automatic: ${fixed(automatic.volume_ml)} mL, TLG ${fixed(automatic.tlg_g)} g`;
  const onclick = ({ target }) => target.closest(".controls") || actions.select(id);
  return element(
    `article.finding.${tone}`,
    { id: `finding-${id}`, onclick, ariaCurrent: String(isSelected) },
    element("div.row", {}, element("button.goto.grow", { type: "button" }, title), element("span.tag", {}, status)),
    (isSelected || verdict !== "rejected") && table(["SUVmax", "SUVpeak", "SUVmean", "mL", "TLG, g"], [values]),
    [isSelected && facts, before, isSelected && finding.reason].map((text) => text && element("p.quiet", {}, text)),
    isSelected && isOpen && [decisions(finding, actions), verdict !== "rejected" && thresholds(finding, actions)],
  );
}

function decisions({ id, verdict, site, origin, counts }, actions) {
  const verdictToggle = (text, own) => toggle(text, verdict === own, () => actions.decide(id, verdict === own ? null : own));
  const isUnpromoted = origin === "focus" && !counts;
  return element(
    "div.row.controls",
    {},
    origin === "added"
      ? button("Remove", () => actions.remove(id))
      : [!isUnpromoted && verdictToggle("Accept", "accepted"), verdictToggle("Reject", "rejected")],
    element("span.quiet.grow.label", {}, isUnpromoted ? "Promote as" : "Site"),
    Object.entries(SITES).map(([name, text]) =>
      toggle(text, counts && site === name, () => actions.decide(id, "accepted", name)),
    ),
  );
}

function thresholds({ id, threshold, origin }, actions) {
  const value = element("input", { type: "number", step: "any", min: 0, required: true, ariaLabel: "Threshold" });
  const unit = element("select", { ariaLabel: "Unit" }, new Option("% of SUVmax", "percent"), new Option("SUV", "suv"));
  if (threshold) [value.value, unit.value] = [threshold.value, threshold.unit];
  const onsubmit = (event) => {
    event.preventDefault();
    actions.rethreshold(id, { value: value.valueAsNumber, unit: unit.value });
  };
  const presets = PRESETS.map(([level, kind]) =>
    toggle(kind === "suv" ? `SUV ${level}` : `${level}%`, threshold?.value === level && threshold.unit === kind, () =>
      actions.rethreshold(id, { value: level, unit: kind }),
    ),
  );
  const first = toggle(origin === "added" ? "First" : "Automatic", !threshold, () => actions.rethreshold(id, null));
  return [
    element("div.row.controls", {}, element("span.quiet.grow", {}, "Outline"), first, presets),
    element("form.row.end.controls", { onsubmit }, value, unit, element("button", {}, "Apply")),
  ];
}

function totals(bySite) {
  const sites = Object.keys(SITES).filter((site) => bySite[site].count);
  const rows = [...(sites.length > 1 ? sites : []), "all"].map((site) => {
    const { count, volume_ml, tlg_g } = bySite[site];
    return [SITES[site] ?? "Total", `${count}`, fixed(volume_ml), fixed(tlg_g)];
  });
  return table(["", "Lesions", "Volume, mL", "TLG, g"], rows);
}

function signing({ result, state, exports }, actions) {
  const standingExport = exports.find((one) => !one.is_superseded);
  const delivery = standingExport && [
    element("p.quiet", { id: "delivery" }, `Results ${DELIVERIES[standingExport.state]}.`),
    standingExport.error && element("p.banner.problem", {}, standingExport.error),
  ];
  if (result.signature) {
    const again = { preparing: "", failed: "Try again" }[standingExport?.state] ?? (actions.destination && "Send again");
    return [
      element("p.banner.signed", {}, marked("Signed off", result.signature)),
      delivery,
      element("div.row.end", {}, again && button(again, actions.sendAgain), button("Reopen…", actions.reopen)),
    ];
  }
  const left = [
    [result.alerts.filter((alert) => !alert.acknowledged).length, "alert", "alerts"],
    [result.findings.filter((one) => one.origin === "focus" && !one.verdict).length, "focus", "foci"],
  ].flatMap(([count, one, many]) => (count ? `${count} ${count === 1 ? one : many}` : []));
  const disabled = result.unresolved.length > 0 || state !== "done";
  return [
    delivery,
    left.length && element("p.quiet", {}, `To resolve first: ${left.join(" and ")}.`),
    element("button.primary", { id: "sign", type: "button", disabled, onclick: actions.sign }, "Sign off…"),
  ];
}

// The part of the study's panel where it is reviewed: alerts, findings, totals and sign-off.

import { $, CATEGORIES, STATES, button, element, fixed, moment, patch, table, toast, typedNumber } from "./common.js";
import { fateOf } from "./follow-up.js";
import { sentence, unseen } from "./news.js";

export const SITES = JSON.parse($("#study").dataset.sites);
const PERCIST = { true: "measurable by PERCIST", false: "not measurable by PERCIST" };
const PRESETS = [[41, "percent"], [2.5, "suv"], [4, "suv"]];

const toggle = (text, isPressed, onclick, disabled) =>
  element("button", { type: "button", onclick, disabled, ariaPressed: String(isPressed) }, text);
const stamped = (action, stamp) =>
  `${action} by ${stamp.reader}, ${moment(stamp.at)}${stamp.note ? `: ${stamp.note}` : "."}`;
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;

/** `desk` has the reader's actions, the `selected` finding, and whether there are images to judge by. */
export function showReview(study, desk) {
  const { result } = study;
  const isLocked = Boolean(result?.signature);
  const news = unseen(study);
  const card = (one) => {
    const fate = fateOf(study, one, one.id === desk.selected, desk);
    return findingCard(one, news.findLast(({ findings }) => findings.includes(one.id)), fate, isLocked, desk);
  };
  patch($("#standing"), standing(study, desk));
  patch($("#alerts"), result?.alerts.map((alert) => alertBanner(alert, isLocked, desk)));
  patch($("#remarks"), result && remarks(result.automatic).map((remark) => element("p", {}, remark)));
  patch($("#findings"), result?.findings.map(card));
  const site = result?.findings.find((one) => one.id === desk.selected)?.site;
  patch($("#locations"), SITES[site]?.locations.map(([value, label]) => element("option", { value, label })));
  patch($("#totals"), result && totals(result));
  patch($("#signing"), result && signing(study, desk));
}

function standing(study, desk) {
  const { result, state, versions, account } = study;
  const tone = { refused: "problem", failed: "problem" }[state] ?? "review";
  const doubt = study.correcting
    ? `${study.correcting}'s correction is being tried. The result below stands until it gives another.`
    : "The result below may be out of date. It cannot be signed off or sent meanwhile.";
  const pets = study.series.filter((one) => one.modality === "PT");
  const recorded = (pet) => element("p", {}, `${pet.name}${pet.is_used ? " (used)" : ""}: ${pet.recorded}`);
  const voided = versions.findLast((one) => one.signature && one.number !== study.version);
  const carried = result?.findings.filter((one) => one.is_carried).map((one) => one.id) ?? [];
  return [
    study.is_fetched && element("p.banner", { id: "fetched" }, "Fetched from PACS as a prior. It is not on the worklist, and its results are not sent."),
    state !== "done" &&
      element(`div.banner.${tone}`, { id: "state" }, element("b", {}, STATES[state]), study.message, result && element("p", {}, doubt)),
    result &&
      element(`div.${state === "done" ? result.priority : "review"}`, {}, element("h2", {}, study.text.split("\n")[0].replace(/\.$/, ""))),
    voided && !result?.signature &&
      element("p.banner.review", {}, `A new analysis voided ${voided.signature.reader}'s sign-off of version ${voided.number}.`),
    carried.length && element(
      "div.banner.review",
      { id: "carried" },
      "Decisions were carried over from the version before, and measured again. Check them, and confirm each.",
      button("Confirm all", () => desk.confirm(...carried)),
    ),
    account.tone && !study.delivery && element(`p.banner.${account.tone}`, { id: "account" }, account.text),
    new Set(pets.map((one) => one.recorded)).size > 1 &&
      element("div.banner.review", { id: "headers" }, element("b", {}, "The PET series' headers differ"), pets.map(recorded)),
  ];
}

/** The lack of an alert must not pass for a check that was made. */
function remarks({ identity, repairs, notes, lesion_model: model }) {
  const isChecked = ["consistent", "mismatch"].includes(identity?.verdict);
  const unchecked = !isChecked && "The images could not confirm this patient's identity.";
  return [unchecked, model && `The lesions are those of an imported model, ${model}.`, ...repairs, ...notes].filter(Boolean);
}

function alertBanner(alert, isLocked, desk) {
  const isIdentity = alert.kind === "identity";
  const isMine = alert.acknowledgements.some((one) => one.reader === desk.user);
  return element(
    `div.banner.${isIdentity ? "identity" : "review"}.${alert.acknowledged ? "acknowledged" : ""}`,
    { id: `alert-${alert.key}` },
    element("p", {}, element("b", {}, `${isIdentity ? CATEGORIES.identity : "Caution"}: `), alert.text),
    !isLocked && !isMine && button("Acknowledge…", () => desk.acknowledge(alert)),
    alert.acknowledgements.map((stamp) => element("p.quiet", {}, stamped("Acknowledged", stamp))),
  );
}

/** Whatever comes and goes lies below the controls, so that they stay where they are. */
function findingCard(finding, news, fate, isLocked, desk) {
  const { id, measured, automatic, verdict, origin, decided_by: by } = finding;
  const isSelected = id === desk.selected;
  const tone = finding.counts ? "lesions" : verdict === "rejected" ? "rejected" : "review";
  const isFocus = origin === "focus" && !finding.counts;
  const status = {
    rejected: "Rejected",
    accepted: { focus: "Promoted", added: "Added", lesion: "Accepted" }[origin],
  }[verdict] ?? (isFocus ? "To review" : "Proposed");
  const isPlain = finding.location && finding.site !== "node"; // The location says the site, and the line is short.
  const noun = isFocus ? "Focus" : (!isPlain && SITES[finding.site]?.title) || "Lesion";
  const where = finding.station ? `${finding.station}, ${finding.location}` : finding.location || measured.side;
  const name = `${id}. ${noun}, ${where}`;
  const title = element("h3", { title: name }, name);
  const tick = element("input.needs-reader", {
    type: "checkbox", name: "tick", ariaLabel: `Tick finding ${id}`, checked: desk.ticked.has(id), disabled: isLocked,
    onchange: ({ target }) => desk.tick([id], target.checked),
  });
  const values = ["suv_max", "suv_peak", "suv_mean", "volume_ml", "tlg_g"].map((name) => fixed(measured[name]));
  const facts = [
    finding.site && `${verdict === "accepted" ? "Site" : "Probably"}: ${[...new Set([finding.site, where])].join(", ")}`,
    `${measured.size_mm.map(Math.round).join(" × ")} mm`,
    finding.method,
    measured.sul_peak && `SULpeak ${fixed(measured.sul_peak)}`,
    PERCIST[measured.percist_measurable],
  ].filter(Boolean).join(" · ");
  const before = measured.drawn_as && automatic &&
    `Automatic: ${fixed(automatic.volume_ml)} mL, TLG ${fixed(automatic.tlg_g)} g`;
  const author = by && !news && !finding.is_carried && (isSelected || by.reader !== desk.user) && stamped("Last changed", by);
  const onclick = ({ target }) => target.closest(".controls, input") || desk.select(id);
  return element(
    `article.finding.${tone}`,
    { id: `finding-${id}`, onclick, ariaCurrent: String(isSelected) },
    element("div.row", {}, tick, element("button.goto.grow", { type: "button", name: "goto" }, title), element("span.tag", {}, status)),
    (isSelected || verdict !== "rejected") && table(["SUVmax", "SUVpeak", "SUVmean", "mL", "TLG, g"], [values]),
    isSelected && [decisions(finding, isLocked, desk), locating(finding, isLocked, desk), thresholds(finding, isLocked, desk)],
    fate,
    finding.is_carried && element(
      "div.row.controls.review",
      { id: `carried-${id}` },
      element("span.grow.banner", {}, `Carried over${by ? ` from ${by.reader}` : ""}`),
      button("Confirm", () => desk.confirm(id)),
    ),
    finding.is_leaking && verdict !== "rejected" &&
      element("p.banner.review", {}, "This outline leaks into other uptake. Check it, and try a higher threshold."),
    news && element("p.banner.review", {}, sentence(news)),
    [isSelected && facts, before, isSelected && finding.reason, author].map((text) => text && element("p.quiet", {}, text)),
  );
}

function decisions({ id, verdict, site, origin, counts, is_carried }, isLocked, desk) {
  const canTakeBack = origin !== "added" && !is_carried;
  const verdictToggle = (text, own, disabled) =>
    toggle(text, verdict === own, () => desk.decide(id, verdict === own && canTakeBack ? null : own), disabled);
  const siteToggle = ([name, { label }]) =>
    toggle(label, counts && site === name, () => desk.decide(id, "accepted", name), isLocked);
  return element(
    "div.controls.needs-reader",
    { id: "decisions" },
    verdictToggle("Accept", "accepted", isLocked || !site),
    verdictToggle("Reject", "rejected", isLocked),
    element("span.quiet.label", {}, origin === "focus" && !counts ? "Promote" : "Site"),
    Object.entries(SITES).map(siteToggle),
  );
}

function locating({ id, site, verdict }, isLocked, desk) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { location } = event.target.elements;
    location.focus();
    location.select();
    desk.locate(id, location.value);
  };
  const split = ({ target }) => {
    target.blur(); // Within a form, the keys would do nothing.
    desk.split(id);
  };
  const placeholder = { node: "Station, such as 4R", lung: "Lobe, such as RUL" }[site] ?? "Location";
  const field = element("input", { name: "location", maxLength: 60, ariaLabel: "Location or station", placeholder });
  field.setAttribute("list", "locations");
  return element(
    "form.row.controls.needs-reader",
    { id: "locating", onsubmit, autocomplete: "off" },
    field,
    element("button", { title: "With an empty field, the estimate comes back" }, "Locate"),
    button("Split", split, isLocked || verdict === "rejected"),
  );
}

function thresholds({ id, threshold, origin, verdict, measured }, isLocked, desk) {
  const isIdle = isLocked || verdict === "rejected";
  const onsubmit = (event) => {
    event.preventDefault();
    const { level, unit } = event.target.elements;
    level.focus();
    level.select(); // The next threshold replaces this one.
    if (level.value.includes("%")) unit.value = "percent";
    try {
      desk.rethreshold(id, { value: typedNumber(level, unit.value === "suv" ? "SUV" : "%"), unit: unit.value });
    } catch (error) {
      toast(error.message);
    }
  };
  const presets = PRESETS.map(([value, unit]) => {
    const isSet = threshold?.value === value && threshold.unit === unit;
    return toggle(unit === "suv" ? `SUV ${value}` : `${value}%`, isSet, () => desk.rethreshold(id, { value, unit }), isIdle);
  });
  const first = toggle(origin === "added" || measured.is_reshaped ? "First" : "Automatic", !threshold, () => desk.rethreshold(id, null), isIdle);
  return [
    element("div.row.controls.needs-reader", { id: "presets" }, element("span.quiet.grow", {}, "Outline"), first, presets),
    // The field is never disabled: it would lose the focus, and its digits would act as keys.
    element(
      "form.row.controls.needs-reader",
      { onsubmit, autocomplete: "off" },
      origin === "added" && button("Remove", () => desk.remove(id), isLocked || measured.is_reshaped),
      element("span.grow", {}),
      element("input", { name: "level", inputMode: "decimal", required: true, ariaLabel: "Threshold" }),
      element(
        "select",
        { name: "unit", ariaLabel: "Unit" },
        element("option", { value: "percent" }, "% of SUVmax"),
        element("option", { value: "suv" }, "SUV"),
      ),
      element("button", {}, "Apply"),
    ),
  ];
}

/** A column for each site, so that its height never changes. */
function totals({ totals: bySite, is_incomplete }) {
  const sites = [...Object.keys(SITES).filter((site) => bySite[site].count), "all"];
  const row = (title, name, digits) => [title, ...sites.map((site) => fixed(bySite[site][name], digits))];
  const rows = [row("Lesions", "count", 0), row("mL", "volume_ml"), row("TLG, g", "tlg_g")];
  return table([is_incomplete && element("span.incomplete", { title: "There may be more disease than is listed" }, "Incomplete"), ...sites.map((site) => SITES[site]?.label ?? "Total")], rows);
}

function signing(study, desk) {
  const { result, account } = study;
  const standingExport = study.exports.find((one) => !one.is_superseded);
  const delivery = standingExport && element(`p.${account.tone ? `banner.${account.tone}` : "quiet"}`, { id: "delivery" }, account.text);
  if (result.signature) {
    const again = { preparing: "", failed: "Try again" }[standingExport?.state] ?? (desk.destination && !study.is_fetched && "Send again");
    return [
      element("p.banner.signed", {}, stamped("Signed off", result.signature)),
      delivery,
      element("div.row.end.needs-reader", {}, again && button(again, desk.sendAgain), button("Reopen…", desk.reopen)),
    ];
  }
  const obstacle = obstacleToSigning(study, desk.hasImages);
  const last = desk.lastChange();
  return [
    delivery,
    element("p.quiet", {}, obstacle || "Ready to be signed off."),
    element(
      "div.row.needs-reader",
      {},
      element("button", { id: "undo", type: "button", disabled: !last, title: last ? sentence(last) : "", onclick: desk.undo }, "Undo"),
      element("button.primary.grow", { id: "sign", type: "button", disabled: Boolean(obstacle), onclick: desk.sign }, "Sign off…"),
    ),
  ];
}

export function obstacleToSigning({ result, state }, hasImages) {
  const left = [
    [result.alerts.filter((alert) => !alert.acknowledged).length, "alert", "alerts"],
    [result.findings.filter((one) => one.origin === "focus" && !one.verdict).length, "focus", "foci"],
    [result.findings.filter((one) => one.is_carried).length, "decision", "decisions"],
  ].filter(([count]) => count).map((parts) => counted(...parts));
  if (state !== "done") return `${STATES[state]}: the result may be out of date.`;
  if (result.unresolved.length) return `To resolve first: ${left.join(", ")}.`;
  return hasImages ? "" : "The images have not loaded.";
}

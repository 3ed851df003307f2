// The part of the study's panel that says what changed: the response, the prior, each finding's fate, and the course.

import { $, STATES, button, element, fixed, patch, table } from "./common.js";

const TONES = { PMD: "lesions", SMD: "signed", PMR: "no_findings", CMR: "no_findings" };
const MOST_LISTED = 30;
const isOpen = (study) => Boolean(study.result) && !study.result.signature;
const percent = (then, now) => (then && now !== null ? ` (${now < then ? "−" : "+"}${Math.abs(Math.round(100 * (now / then - 1)))}%)` : "");
const moved = (then, now, unit = "") => `${fixed(then)} → ${fixed(now)}${unit}${percent(then, now)}`.replaceAll(" ", "\u00a0");
const link = (study, text) => element("a", { href: `/studies/${study.id}` }, text);

export function showFollowUp(study, desk) {
  const earlier = study.course.filter((one) => one.is_earlier);
  const { prior, comparison } = study.link ?? {};
  const hasAny = study.result && (earlier.length || prior || study.fetch || desk.archive);
  patch($("#follow-up"), hasAny && [
    study.notice && notice(study, desk),
    prior && verdict(study, desk),
    earlier.length && chooser(study, earlier, desk),
    waiting(study, earlier, desk).map((line) => element("p.quiet", {}, line)),
  ]);
  $("#comparison-section").hidden = !comparison;
  const unmet = comparison?.conditions.filter((one) => one.is_met === false).length;
  patch($("#comparison-section summary"), "Comparability", unmet && ` (${unmet} not met)`);
  patch($("#comparison"), comparison && details(comparison));
  const measured = study.course.filter((one) => one.totals);
  $("#course-section").hidden = measured.length < 2;
  const glycolyses = measured.map((one) => fixed(one.totals.tlg_g, 0));
  patch($("#course-section summary"), `Course: TLG ${glycolyses.length > 4 ? "… " : ""}${glycolyses.slice(-4).join(" → ")} g`);
  patch($("#course"), course(study, measured));
}

/** What a reader who is about to sign must know of a comparison that is still to come. */
export function unfinished(study) {
  const { prior, comparison, problem } = study.link ?? {};
  const later = study.course.findLast((one) => one.is_earlier);
  const isComing = ["searching", "retrieving"].includes(study.fetch?.state) ||
    ["receiving", "queued", "analysing"].includes(later?.state) || (prior && !comparison && !problem);
  return isComing && "A prior is still on its way. What you sign now is not compared with it.";
}

function notice(study, desk) {
  return element(
    `div.banner.${study.category === "identity" ? "identity" : "review"}.${study.is_notice_seen ? "acknowledged" : ""}`,
    { id: "notice" },
    element("p", {}, element("b", {}, "Since the sign-off: "), study.notice),
    element("p.quiet", {}, "What was signed is unchanged. Reopen it to take this in."),
    !study.is_notice_seen && button("Let the sign-off stand", () => desk.seeNotice(study.notice)),
  );
}

function verdict({ link: { prior, comparison, problem }, fates, result }, desk) {
  if (!comparison) {
    const text = problem || result.signature ? result.follow_up.lines.join(" ") : `Comparing it with the study of ${prior.date}…`;
    return element("div.banner.review", { id: "response" }, text, problem && !result.signature && button("Try again", () => desk.choosePrior(prior.id)));
  }
  const tone = comparison.reasons.some((one) => ["other_patient", "other_record"].includes(one.code)) ? "identity" : (TONES[comparison.response] ?? "review");
  if (tone === "identity") return element("div.banner.identity", { id: "response" }, result.follow_up.lines[0]); // The alert above says why.
  const gone = fates.findings.filter((one) => !one.current.length);
  const place = (fate) => element(
    "button.goto",
    { type: "button", name: `prior-${fate.prior[0]}`, onclick: () => desk.goTo(fate.lps_mm) },
    `${fate.text}: prior ${fate.prior.join("+")}, ${fate.place}, ${comparison.quantity} ${moved(...fate.peaks)}`,
  );
  return element(
    `div.banner.${tone}`,
    { id: "response" },
    element("b", {}, result.follow_up.lines[0].replace(/\.$/, "")),
    element("div.lines", {}, fates.reasons.map((line) => element("p", {}, line))),
    gone.length && element("div.lines", {}, gone.slice(0, MOST_LISTED).map(place), gone.length > MOST_LISTED && `And ${gone.length - MOST_LISTED} more.`),
  );
}

function chooser(study, earlier, desk) {
  const { prior } = study.link ?? {};
  const option = (one) => element(
    "option",
    { value: one.id, id: `prior-${one.id}`, disabled: !one.version, selected: one.id === prior?.id },
    [one.date, one.version ? (one.signed_by ? "signed" : "not signed") : STATES[one.state].toLowerCase(), one.description].filter(Boolean).join(" · "),
  );
  const onchange = ({ target }) => {
    const chosen = target.value || null;
    target.value = prior?.id ?? ""; // Until the server has it.
    target.blur();
    desk.choosePrior(chosen);
  };
  const shown = earlier.find((one) => one.id === prior?.id);
  return element(
    "div.row",
    { id: "chooser" },
    element("label.quiet", { htmlFor: "prior" }, "Prior"),
    element(
      "select.grow",
      { id: "prior", onchange, disabled: !isOpen(study) || !desk.mayReview },
      element("option", { value: "", selected: !shown }, prior && !shown ? `${prior.date} · deleted` : "None"),
      earlier.toReversed().map(option),
    ),
    desk.priorImages.isThere &&
      element("button", { type: "button", title: "Its images beside this study's (B)", ariaPressed: String(desk.priorImages.isWanted), onclick: desk.toggleBeside }, "Show"),
    shown && link(shown, "Open"),
  );
}

/** Why the prior may not be the one that the reader expects. */
function waiting(study, earlier, desk) {
  const { prior } = study.link ?? {};
  const { fetch } = study;
  const latest = earlier.findLast((one) => one.state !== "not_applicable");
  const lacks = latest && !latest.version && [link(latest, `The study of ${latest.date}`), ` has no result: ${STATES[latest.state].toLowerCase()}. ${latest.message}`];
  const isIdle = !["searching", "retrieving"].includes(fetch?.state);
  const isWorthTelling = !prior || (fetch && fetch.state !== "done");
  return [
    lacks,
    isWorthTelling && (fetch || desk.archive) && [
      fetch?.text ?? `${desk.archive} has not been asked for a prior.`,
      " ",
      desk.archive && isIdle && !(lacks && fetch?.state === "done") && button(fetch ? "Ask again" : "Ask", desk.fetchPrior),
    ],
  ].filter(Boolean);
}

/** For a finding's card: what it was, and if it is selected, the means to correct that. */
export function fateOf(study, finding, isSelected, desk) {
  const fate = study.fates?.findings.find((one) => one.current.includes(finding.id));
  if (!fate) return null;
  const { comparison, prior, choices } = study.link;
  const was = fate.prior.length ? `${fate.text}, prior ${fate.prior.join("+")}` : fate.text;
  const volume = fate.volume_ml && `, ${moved(fate.volume_ml.prior, fate.volume_ml.current, " mL")}`;
  const peak = fate.kind === "new" ? `${fixed(fate.peaks[1])}, and ${fixed(fate.peaks[0])} there before` : moved(...fate.peaks);
  const corrected = choices.pairings[`${prior.id}/${prior.version}`]?.[finding.id];
  return [
    element(`p.fate.${fate.kind === "new" ? "lesions" : ""}`, { id: `fate-${finding.id}` }, element("b", {}, was), `: ${comparison.quantity} ${peak}`, volume),
    isSelected && isOpen(study) && pairing(study, finding.id, fate, corrected, desk),
  ];
}

function pairing({ link: { comparison } }, id, fate, corrected, desk) {
  const all = [...comparison.pairs.flatMap((pair) => pair.prior), ...comparison.resolved, ...comparison.prior_only].sort((a, b) => a.id - b.id);
  const name = (one) => `${one.id}: ${one.location || one.site || one.side}, SUVmax ${fixed(one.suv_max)}, ${fixed(one.volume_ml)} mL`;
  const option = (value, text) => element("option", { value: JSON.stringify(value), id: `pairing-${text}` }, text);
  const others = all.filter((one) => !fate.prior.includes(one.id));
  const onchange = ({ target }) => {
    const chosen = JSON.parse(target.value);
    target.selectedIndex = 0;
    target.blur();
    desk.pair(id, chosen);
  };
  return element(
    "div.row.controls.needs-reader",
    { id: "pairing" },
    element(
      "select",
      { name: "pairing", ariaLabel: `Pair finding ${id}`, onchange },
      element("option", { value: "", hidden: true }, "Correct the pairing…"),
      option([], "It is new"),
      all.map((one) => option([one.id], `It is prior ${name(one)}`)),
      fate.prior.length && others.map((one) => option([...fate.prior, one.id], `It has also taken in prior ${name(one)}`)),
    ),
    corrected && button("Automatic", () => desk.pair(id, null)),
  );
}

function details({ conditions, same_patient: same, registration, notes, target, quantity, volume_ml: volume, tlg_g: tlg }) {
  const mark = (met) => element(`span.tag.${{ true: "no_findings", false: "lesions" }[met] ?? ""}`, {}, { true: "Met", false: "Not met" }[met] ?? "Unknown");
  const trend = (name, { prior, current }, unit) => element("p", {}, `${name}: ${moved(prior, current, unit)}`);
  return [
    target && [trend(`Target's ${quantity}`, target.peak), trend("Total volume", volume, " mL"), trend("TLG", tlg, " g")],
    table([], conditions.map((one) => [
      [`${one.label}: ${[one.prior, one.current].filter(Boolean).join(" → ")}`, element("div.quiet", {}, `PERCIST asks for ${one.rule}`)],
      mark(one.is_met),
    ])),
    element("p", {}, `Same patient: ${same.verdict}. ${same.reason}`),
    element("p", {}, `Registration: ${registration.trust}, with ${fixed(registration.error_mm)} mm left between the surfaces.`),
    notes.filter((one) => one.code !== "unconfirmed_patient").map((one) => element("p.quiet", {}, one.text)),
  ];
}

function course(study, studies) {
  const most = Math.max(...studies.map((one) => one.totals.tlg_g)) || 1;
  const bar = ({ totals }) => element("meter", { max: most, value: totals.tlg_g, ariaHidden: "true" });
  const standing = (one) => [!one.signed_by && "not signed", one.open_foci && `${one.open_foci} open`, one.is_incomplete && "incomplete"];
  const row = (one) => [
    [one.id === study.id ? element("b", {}, one.date) : link(one, one.date), element("div.quiet", {}, standing(one).filter(Boolean).join(", "))],
    `${one.totals.count}`,
    fixed(one.suv_peak),
    fixed(one.totals.volume_ml),
    [fixed(one.totals.tlg_g), bar(one)],
    one.response === "undetermined" ? element("abbr", { title: "Undetermined" }, "?") : one.response,
  ];
  return table(["", "Lesions", "SUVpeak", "mL", "TLG, g", ""], studies.map(row));
}

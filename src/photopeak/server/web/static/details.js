// The folded parts of the study's panel: what the numbers rest on, the files, and the history.

import { $, DELIVERIES, element, fill, fixed, moment, table } from "./common.js";

const heading = (text) => element("h3", {}, text);
const list = (title, lines) => lines.length && [heading(title), lines.map((line) => element("p", {}, line))];
const facts = (pairs) =>
  element("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));

let shownChoices;

export function showDetails(study, base) {
  const automatic = study.result?.automatic;
  const { sex, age_years: age } = automatic?.study ?? {};
  const labels = [study.patient_id, [sex, age].filter(Boolean).join(", "), study.date, study.description, study.accession];
  fill(
    $("#patient"),
    element("h1", {}, study.patient_name || "No name"),
    labels.map((text) => text && element("span", {}, text)),
    study.version > 1 && element("span.quiet", {}, `Version ${study.version}`),
  );
  $("#text-section").hidden = $("#checks-section").hidden = !automatic;
  $("#text").textContent = study.text;
  fill($("#checks"), automatic && checks(automatic, study.series));
  fill($("#files"), files(study, base));
  fill($("#audit"), study.audit.toReversed().map(auditLine));
  // Not while it is the same, or a live update would wipe what is being typed.
  const choices = JSON.stringify([study.series, study.options]);
  if (choices !== shownChoices) showCorrections(study);
  shownChoices = choices;
}

function checks({ study, suv, references, identity, versions }, series) {
  const level = (reference) => (reference ? `${fixed(reference.suv_mean, 2)} ± ${fixed(reference.suv_sd, 2)}` : "not measurable");
  const shown = (value) => (typeof value === "number" ? `${Number(value.toPrecision(6))}` : (value ?? "–"));
  const rounded = (value) => shown(typeof value === "number" ? Math.round(value) : value);
  const identityRow = (name) => {
    const { recorded, estimate, interval, verdict, reason } = identity[name];
    const range = interval && ` (${interval.map(rounded).join(" to ")})`;
    return [name, shown(recorded), estimate === null ? reason : [rounded(estimate), range], verdict];
  };
  return [
    facts([
      ["Liver SUV", level(references.liver)],
      ["Blood pool SUV", level(references.blood_pool)],
      ["Scanner", study.scanner],
      ["Tracer", study.tracer],
      ["PET", study.pet_series],
      ["CT", study.ct_series],
    ]),
    identity && [heading("Identity"), table(["", "Recorded", "From the images", ""], ["sex", "age", "weight"].map(identityRow))],
    heading("How SUV was derived"),
    element("p", {}, `${suv.rule}.`),
    facts(suv.inputs.map((one) => [one.name, [`${shown(one.value)} ${one.unit}`, element("div.quiet", {}, one.source)]])),
    list("Series passed over", series.filter((one) => one.passed_over).map((one) => `${one.name}: ${one.passed_over}`)),
    element("p.quiet", {}, Object.entries(versions).map((pair) => pair.join(" ")).join("; ")),
  ];
}

function showCorrections({ series, options }) {
  const fields = $("#rerun").elements;
  for (const [name, modality] of [["pet_series", "PT"], ["ct_series", "CT"]]) {
    const describe = (one) =>
      [one.name, one.recorded, `${one.images} images`, one.is_used ? "used" : one.passed_over].filter(Boolean).join(" · ");
    const choices = series.filter((one) => one.modality === modality);
    fill(fields[name], new Option("Choose automatically", ""), choices.map((one) => new Option(describe(one), one.uid)));
    fields[name].value = choices.find((one) => [one.uid, one.number].includes(options[name]))?.uid ?? "";
  }
  for (const [name, value] of Object.entries(options)) {
    if (fields[name] && !name.endsWith("_series")) fields[name].value = value ?? "";
  }
}

function files(study, base) {
  const link = (path, text) => element("a", { href: `${base}/files/${path}`, target: "_blank" }, text);
  const within = (pattern) =>
    study.files.filter((path) => pattern.test(path)).map((path) => [link(path, path.split("/").at(-1)), " "]);
  const [signed, automatic] = [within(/\/signed-/), within(/^[^/]+\/[^/]+$/)];
  const earlier = study.versions.filter((one) => one.number !== study.version).map((one) => [
    link(`version-${one.number}.zip`, `Version ${one.number}`),
    `, ${moment(one.created_at)}`,
    one.signature && `; the sign-off by ${one.signature.reader} is void`,
  ]);
  const sent = study.exports.map((one) => [
    `Version ${one.version}, ${one.signed_by ? `signed by ${one.signed_by}` : "unsigned"}: ${DELIVERIES[one.state]} `,
    one.sent_at && `${moment(one.sent_at)} `,
    one.is_superseded && element("span.tag.review", {}, "Superseded"),
  ]);
  return [
    signed.length && [heading("As signed off"), element("div.row", {}, signed)],
    automatic.length && [heading("Automatic result"), element("div.row", {}, automatic)],
    list("Earlier versions", earlier),
    list("Exports", sent),
  ];
}

function auditLine({ at, user, action, detail }) {
  return element("p", {}, element("span.quiet", {}, `${moment(at)} `), element("b", {}, user ?? "Photopeak"), ` ${action}`, detail && element("div.quiet", {}, detail));
}

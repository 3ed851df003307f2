// A reader's actions. Each names the version and the revision that were on the page when it was made.

import { call, element, toast } from "./common.js";
import { unfinished } from "./follow-up.js";
import { byOthers, changeList, sentence } from "./news.js";
import { ask } from "./question.js";

const COMPARISON = "comparison";
const warning = (lines) => lines.filter(Boolean).map((line) => element("p.banner.problem", {}, line));

/** `page` has the `study` as it is shown, and can `refresh` it. */
export function actionsOn(page, base, { user, destination }) {
  let queue = Promise.resolve();
  const ownRevisions = new Map();

  /** Changes reach the server in the order that they were made, however fast the keys come. */
  function inTurn(send) {
    const done = queue.then(send).finally(page.refresh);
    queue = done.catch(() => {});
    return done.then((answer) => answer); // The queue has handled `done`, and a failure must still be shown.
  }

  const seen = () => ({ version: page.study.version ?? 0, revision: page.study.result?.revision ?? 0 });
  const patient = () => [page.study.patient_name, page.study.patient_id, page.study.date].filter(Boolean).join(" · ");
  const review = ({ version, revision }, method, path, body) =>
    call(method, `${base}/versions/${version}/${path}?revision=${revision}`, body);

  /** The reader knows of their own last change to a finding, even before the page shows it. */
  function changeAll(ids, method, path, body, alsoKnown = []) {
    const { version, revision } = seen();
    return inTurn(async () => {
      const last = (id) => ownRevisions.get(`${version} ${id}`) ?? 0;
      const own = Math.max(Math.min(...ids.map(last)), ...alsoKnown.map(last));
      const result = await review({ version, revision: Math.max(revision, own) }, method, path, body);
      for (const id of ids) ownRevisions.set(`${version} ${id}`, result.revision);
      return result;
    });
  }

  const change = (id, method, part, body) => changeAll([id], method, `findings/${id}${part}`, body);

  function lastChange() {
    const last = page.study.changes.findLast(
      (one) => one.kind === "signature" || (one.reader === user && one.kind !== "analysis" && !one.is_spent),
    );
    return last?.kind === "signature" ? undefined : last;
  }

  async function undo() {
    const last = lastChange();
    if (!last) return toast("You have made no change that can be undone.", "review");
    const { version } = seen();
    const result = await call("DELETE", `${base}/versions/${version}/changes/${last.id}`);
    for (const id of last.kind === COMPARISON ? [COMPARISON] : last.findings) ownRevisions.set(`${version} ${id}`, result.revision);
    toast(`Undone: ${sentence(last)}`, "signed");
  }

  /** A question whose answer holds only for the study as it now is. */
  function askAsSeen(again, question) {
    const then = seen();
    const outdated = () =>
      then.version === seen().version
        ? page.study.changes.filter((one) => one.revision > then.revision).map(sentence)
        : ["A new analysis has replaced the result."];
    ask({ ...question, again, outdated, act: (note) => inTurn(() => question.act(then, note)) });
  }

  const actions = {
    lastChange,
    undo: () => inTurn(undo),
    decide: (id, verdict, site) => change(id, "PUT", "/verdict", { verdict, site }),
    decideAll: (findings, verdict) => changeAll(findings, "PUT", "verdicts", { findings, verdict }),
    confirm: (...findings) => changeAll(findings, "PUT", "confirmations", { findings }),
    locate: (id, location) => change(id, "PUT", "/location", { location }),
    split: (id) => change(id, "POST", "/parts").then(({ findings }) =>
      toast(`Split finding ${findings.at(-1).id} off finding ${id}. Undo joins them again.`, "signed")),
    merge: (findings) => changeAll(findings, "POST", "merges", { findings }),
    rethreshold: (id, threshold) => change(id, threshold ? "PUT" : "DELETE", "/threshold", threshold ?? undefined),
    remove: (id) => change(id, "DELETE", "").then(() => toast(`Removed finding ${id}. Undo brings it back.`, "signed")),
    choosePrior: (study) => changeAll([COMPARISON], "PUT", "prior", { study }),
    pair: (id, prior) => changeAll([COMPARISON], prior ? "PUT" : "DELETE", `findings/${id}/pairing`, prior ? { prior } : undefined, [id]),
    fetchPrior: () => inTurn(() => call("POST", `${base}/fetches`)),
    seeNotice: (notice) => inTurn(() => call("PUT", `${base}/notice`, { notice })),
    sendAgain: () => inTurn(() => call("POST", `${base}/deliveries`)),
    add(point) {
      const then = seen();
      return inTurn(() => review(then, "POST", "findings", { point_lps_mm: point }));
    },
    acknowledge(alert) {
      const then = seen();
      ask({
        title: "Acknowledge",
        text: `${alert.text}\nThis stays in the report, with your name.`,
        yes: "Acknowledge",
        draft: alert.key,
        act: (note) => inTurn(() => review(then, "PUT", `alerts/${alert.key}`, { note })),
      });
    },
    sign: () => askAsSeen(actions.sign, {
      title: patient(),
      warning: [
        warning([unfinished(page.study)]),
        page.study.response && element("p.banner", {}, element("b", {}, page.study.result.follow_up.lines[0])),
        changeList("Changed by others", byOthers(page.study).filter((one) => one.kind !== "prior")),
      ],
      text: page.study.text.split("\n").slice(0, -1).join("\n"),
      yes: destination && !page.study.is_fetched ? `Sign off and send to ${destination}` : "Sign off",
      draft: "signature",
      act: ({ version, revision }, note) => call("PUT", `${base}/versions/${version}/signature`, { revision, note }),
    }),
    reopen: () => askAsSeen(actions.reopen, {
      title: "Reopen this result?",
      text: `${page.study.result?.signature?.reader ?? "Nobody"}'s sign-off is withdrawn, and whatever was sent is marked as superseded.`,
      yes: "Reopen",
      act: (then) => review(then, "DELETE", "signature"),
    }),
    correct(options, lines, through) {
      const then = seen();
      const act = () => through(() => inTurn(() => call("POST", `${base}/analyses?${new URLSearchParams(then)}`, options)));
      const { result } = page.study;
      if (!result) return act();
      const text = [
        ...(lines.length ? lines : ["With the recorded values."]),
        "\nThis is tried first. Unless it gives a new result, nothing changes. If it does, decisions on findings " +
          "carry over to be confirmed, alerts are to be acknowledged again, and this version is kept.",
      ].join("\n");
      const loss = result.signature && `A new result voids ${result.signature.reader}'s sign-off, and supersedes what was sent.`;
      ask({ title: "Run again?", warning: warning([loss]), text, yes: "Run again", act });
    },
    delete() {
      const { account, result } = page.study;
      const isUnderWay = !result?.signature && (page.study.changes.some((one) => one.reader) || result?.findings.some((one) => one.verdict));
      const hasLater = page.study.course.at(-1).id !== page.study.id;
      askAsSeen(actions.delete, {
        title: "Delete this study?",
        warning: warning([account.loss, hasLater && "Later studies of this patient lose it as their prior.", isUnderWay && "Its review is under way, and not signed off."]),
        text: `${patient()}\nIts images, results and reviews go for good. What was sent stays at the destination.`,
        yes: "Delete",
        act: (then) => call("DELETE", `${base}?${new URLSearchParams(then)}`).then(() => location.assign("/")),
      });
    },
  };
  return actions;
}

// The prior's images beside the study's. Each keeps its own slices, and the registration ties their crosshairs.

import { $, call, element } from "./common.js";
import { RETRY_MS } from "./panes.js";
import { Viewer } from "./viewer.js";

export class PriorImages {
  isWanted = true;

  constructor(viewer) {
    this.own = viewer;
    viewer.onUpdate = () => this.follow(viewer);
  }

  /** `selected` is the id of one of the study's own findings. */
  show(study, selected) {
    const { prior, comparison } = study.link ?? {};
    this.isThere = Boolean(comparison) && study.course.some((one) => one.id === prior.id && one.version === prior.version);
    const isShown = this.isThere && this.isWanted;
    $("#images").classList.toggle("comparing", isShown);
    if (!isShown) return this.close();
    this.other ??= this.makeViewer();
    $("#prior-panes").dataset.title = `Prior · ${prior.date}`;
    $("#panes").dataset.title = `This study · ${study.date}`;
    const base = `/api/studies/${prior.id}/versions/${prior.version}`;
    if (base !== this.other.base || this.own.base !== this.ownBase) {
      Object.assign(this, { isTied: false, ownBase: this.own.base });
      Object.assign(this.other, { findings: [], revision: null }).open(base);
    }
    // A signed study keeps its prior's digest, whatever becomes of the prior.
    const totals = study.course.find((one) => one.id === prior.id).totals;
    this.loadFindings(base, `${prior.digest} ${totals.tlg_g}`);
    this.other.selected = study.fates.findings.find((one) => one.current.includes(selected))?.prior[0];
    this.other.redraw();
  }

  close() {
    this.isTied = false;
    if (this.other) Object.assign(this.other, { base: null, extent: null });
    if (Viewer.active.viewer !== this.own) this.own.activate(this.own.panes[0]);
  }

  makeViewer() {
    const figures = [...$("#panes").children].map((figure) => figure.cloneNode(true));
    const root = element("div.panes", { id: "prior-panes", role: "group", ariaLabel: "The prior" }, figures);
    $("#images").append(root);
    const viewer = new Viewer(root, () => {}, () => this.tie(), this.own);
    viewer.onUpdate = () => this.follow(viewer);
    return viewer;
  }

  async loadFindings(base, revision) {
    if (this.other.revision === revision) return;
    this.other.revision = revision;
    const result = await call("GET", base).catch(() => (this.other.revision = null));
    if (result && this.other.base === base) Object.assign(this.other, { findings: result.findings }).redraw();
  }

  tie() {
    Object.assign(this, { isTied: true, points: new Map() });
    this.follow(this.own);
  }

  /** Whichever was moved last leads. One request at a time, and then the newest place. */
  async follow(leader) {
    if (!this.isTied || this.isMoving || !leader.extent) return;
    const follower = leader === this.own ? this.other : this.own;
    [follower.zoom, follower.mip.degrees] = [leader.zoom, leader.mip.degrees];
    if (this.points.get(leader) === `${leader.point}`) {
      if (!this.isAsking) this.move(leader, follower, follower.point);
      return;
    }
    this.leader = leader;
    if (this.isAsking) return;
    this.isAsking = true;
    $("#prior-panes").ariaBusy = "true";
    const { point } = leader;
    const query = new URLSearchParams({ x: point[0], y: point[1], z: point[2], back: leader === this.other });
    const there = await call("GET", `${this.own.base}/prior/place?${query}`).catch(() => null);
    this.isAsking = false;
    $("#prior-panes").ariaBusy = "false";
    if (!this.isTied || !follower.extent) return;
    follower.root.dataset.note = there ? (follower.covers(there) ? "" : "· does not reach this place") : "· not in step";
    leader.root.dataset.note = "";
    if (!there) return setTimeout(() => this.follow(this.leader), RETRY_MS);
    this.points.set(leader, `${point}`);
    if (this.leader === leader) this.move(leader, follower, there, point);
    this.follow(this.leader);
  }

  move(leader, follower, there, here = leader.point) {
    this.isMoving = true;
    follower.middle = there.map((mm, axis) => mm + leader.middle[axis] - here[axis]);
    follower.goTo(there, true);
    this.points.set(follower, `${follower.point}`);
    this.isMoving = false;
  }
}

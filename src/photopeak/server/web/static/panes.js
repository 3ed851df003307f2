// One view each. A pane works in mm, rightwards and downwards, as the API's layers do.

import { call, fixed } from "./common.js";
import { GREY, HOT, INVERSE, coloured, decoded, enlarged, valueAt } from "./pictures.js";

const COLOURS = { counts: "#29e0ff", open: "#ffb52e", rejected: "#8b96a5" };
const RAMP = { rows: 64, columns: 1, values: Array.from({ length: 64 }, (_, i) => 63 - i) };
const MOST_NUMBERED = 40;
const CHEST_MM = 360;
export const RETRY_MS = 2000;
const PLANES = {
  axial: { title: "Axial", axis: 2, across: 0, down: 1, sign: 1, sides: "RLAP" },
  coronal: { title: "Coronal", axis: 1, across: 0, down: 2, sign: -1, sides: "RLHF" },
  sagittal: { title: "Sagittal", axis: 0, across: 1, down: 2, sign: -1, sides: "APHF" },
};

const colourOf = (finding) =>
  COLOURS[finding.counts ? "counts" : finding.verdict === "rejected" ? "rejected" : "open"];

class Pane {
  constructor(viewer, figure) {
    Object.assign(this, { viewer, figure, canvas: figure.querySelector("canvas") });
    new ResizeObserver(() => this.draw()).observe(figure);
  }

  /** One request at a time, and then the newest wish, so that fast scrolling never queues up. */
  async update() {
    this.draw();
    if (this.isLoading) return;
    this.isLoading = true;
    this.figure.ariaBusy = "true";
    try {
      while (this.viewer.extent && this.request().url !== this.shown?.url) {
        const request = this.request();
        const answer = await call("GET", request.url);
        if (!request.url.startsWith(`${this.viewer.base}/`)) continue;
        this.shown = { ...request, ...this.parse(answer), pictures: new Map() };
        this.draw();
      }
    } catch (error) {
      this.clear(`Not loaded. ${error.message}`);
      clearTimeout(this.retry);
      this.retry = setTimeout(() => this.update(), RETRY_MS);
    } finally {
      this.isLoading = false;
      this.figure.ariaBusy = "false";
    }
  }

  /** An old slice, or its SUV, must not pass for the one that was asked for. */
  clear(why) {
    this.shown = null;
    this.draw();
    this.caption(why);
    this.probe(null);
  }

  get size() {
    return [this.figure.clientWidth, this.figure.clientHeight];
  }

  /** Then only the picture has room. */
  get isSmall() {
    return this.size[1] < 260 && Boolean(this.figure.closest(".comparing"));
  }

  get pixelsPerMm() {
    return Math.min(...this.size.map((pixels, i) => pixels / this.spanMm[i]));
  }

  toPixels(mm) {
    return mm.map((value, i) => (value - this.middleMm[i]) * this.pixelsPerMm + this.size[i] / 2);
  }

  toMm({ offsetX, offsetY }) {
    return [offsetX, offsetY].map((at, i) => (at - this.size[i] / 2) / this.pixelsPerMm + this.middleMm[i]);
  }

  draw() {
    if (this.frame) return;
    this.frame = requestAnimationFrame(() => {
      this.frame = null;
      [this.canvas.width, this.canvas.height] = this.size.map((pixels) => pixels * devicePixelRatio);
      if (!this.shown || !this.viewer.extent) return;
      const pen = this.canvas.getContext("2d");
      pen.scale(devicePixelRatio, devicePixelRatio);
      Object.assign(pen, { font: "600 13px system-ui", textAlign: "center", textBaseline: "middle" });
      this.paint(pen);
    });
  }

  paintLayer(pen, name, colours, low, high) {
    const [layer, key] = [this.shown[name], `${low} ${high} ${colours === HOT}`];
    if (this.shown.pictures.get(name)?.key !== key) {
      this.shown.pictures.set(name, { key, picture: coloured(layer, colours, low, high) });
    }
    const size = [layer.width_mm, layer.height_mm].map((mm) => mm * this.pixelsPerMm);
    pen.drawImage(this.shown.pictures.get(name).picture, ...this.toPixels([layer.left_mm, layer.top_mm]), ...size);
  }

  paintText(pen, text, x, y, colour = "#dde3ea") {
    Object.assign(pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: 3, lineJoin: "round" });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  paintSides(pen, letters) {
    const [width, height] = this.size;
    const clear = Math.max(width / 2, Math.min(215, width - 40)); // Of the captions.
    const places = [[12, height / 2], [width - 12, height / 2], [clear, 12], [clear, height - 12]];
    [...letters].forEach((letter, i) => this.paintText(pen, letter, ...places[i]));
  }

  paintScale(pen, colours) {
    const [x, y] = [this.size[0] - 22, this.size[1] - 96];
    pen.drawImage(coloured(RAMP, colours, 0, 63), x, y, 10, 72);
    Object.assign(pen, { strokeStyle: "#667", lineWidth: 1 }).strokeRect(x, y, 10, 72);
    this.paintText(pen, `${this.viewer.look.top}`, x + 5, y - 10);
    this.paintText(pen, "0", x + 5, y + 84);
  }

  /** It stops short of the middle, so as not to hide what it points at. */
  paintCrosshair(pen, mm) {
    const [x, y] = this.toPixels(mm);
    Object.assign(pen, { strokeStyle: "#57d98a", lineWidth: 1 }).beginPath();
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      pen.moveTo(x + 20 * dx, y + 20 * dy);
      pen.lineTo(x + 56 * dx, y + 56 * dy);
    }
    pen.stroke();
  }

  caption(text) {
    this.figure.querySelector("figcaption").textContent = text;
  }

  probe(mm) {
    const [suv, hu] = this.shown && mm ? this.valuesAt(mm) : [null, null];
    const parts = [suv !== null && `SUV ${fixed(suv, 2)}`, hu !== null && `${hu} HU`];
    this.figure.querySelector("output").textContent = parts.filter(Boolean).join(" · ");
  }
}

export class SlicePane extends Pane {
  constructor(viewer, figure) {
    super(viewer, figure);
    Object.assign(this, { name: figure.dataset.plane }, PLANES[figure.dataset.plane]);
  }

  project(point) {
    return [point[this.across], this.sign * point[this.down]];
  }

  pointAt([rightwards, downwards], from = this.viewer.point) {
    return from.with(this.across, rightwards).with(this.down, this.sign * downwards);
  }

  get middleMm() {
    return this.project(this.viewer.middle);
  }

  get spanMm() {
    return [CHEST_MM, CHEST_MM * 0.9].map((mm) => mm / this.viewer.zoom);
  }

  request() {
    const at = this.viewer.point[this.axis];
    const query = new URLSearchParams({ at_mm: at.toFixed(3), revision: this.viewer.revision });
    return { at, url: `${this.viewer.base}/slices/${this.name}?${query}` };
  }

  parse(slice) {
    const pet = decoded(slice.pet);
    return { ...slice, ct: decoded(slice.ct), pet, smooth: enlarged(pet) };
  }

  valuesAt(mm) {
    return [this.shown.pet, this.shown.ct].map((layer) => valueAt(layer, mm));
  }

  /** A positive step goes to the feet, the back or the left. */
  scroll(steps) {
    const { point } = this.viewer;
    const mm = steps * this.viewer.stepMm(this.axis) * (this.axis === 2 ? -1 : 1);
    this.viewer.goTo(point.with(this.axis, point[this.axis] + mm));
  }

  paint(pen) {
    const { look, findings, selected, point } = this.viewer;
    const { at, outlines, pet_image, ct_image } = this.shown;
    if (look.mode !== "pet") this.paintLayer(pen, "ct", GREY, look.level - look.width / 2, look.level + look.width / 2);
    if (look.mode !== "ct") {
      const colours = look.mode === "pet" ? INVERSE : HOT;
      pen.globalAlpha = look.mode === "pet" ? 1 : look.opacity;
      this.paintLayer(pen, "smooth", colours, 0, look.top);
      pen.globalAlpha = 1;
      if (!this.isSmall) this.paintScale(pen, colours);
    }
    for (const finding of look.outlines ? findings : []) {
      const isShown = finding.verdict !== "rejected" || finding.id === selected;
      if (isShown && outlines[finding.id]) this.paintOutline(pen, finding, outlines[finding.id]);
    }
    if (look.crosshair) this.paintCrosshair(pen, this.project(point));
    this.paintSides(pen, this.sides);
    const images = [pet_image !== null && `PET ${pet_image}`, ct_image !== null && `CT ${ct_image}`];
    const place = [this.title, `${"xyz"[this.axis]} ${fixed(at)} mm`].join(" · ");
    const window = look.mode !== "pet" && `W ${Math.round(look.width)} L ${Math.round(look.level)}`;
    this.caption(this.isSmall ? place : `${place}\n${[...images, window].filter(Boolean).join(" · ")}`);
    this.probe(this.hovered ?? this.project(point));
  }

  paintOutline(pen, finding, rings) {
    const paths = rings.map((ring) => ring.map((corner) => this.toPixels(corner)));
    pen.beginPath();
    for (const corners of paths) {
      pen.moveTo(...corners[0]);
      corners.forEach((corner) => pen.lineTo(...corner));
      pen.closePath();
    }
    const lineWidth = finding.id === this.viewer.selected ? 1.5 : 1;
    Object.assign(pen, { strokeStyle: "#000c", lineWidth: lineWidth + 1.5 }).stroke(); // To show on any colour.
    pen.setLineDash(finding.counts ? [] : [4, 2]);
    Object.assign(pen, { strokeStyle: colourOf(finding), lineWidth }).stroke();
    pen.setLineDash([]);
    const [x, y] = paths.flat().reduce((best, one) => (one[0] - one[1] > best[0] - best[1] ? one : best));
    this.paintText(pen, `${finding.id}`, x + 8, y - 8, colourOf(finding));
  }
}

export class MipPane extends Pane {
  degrees = 0;

  project([x, y, z]) {
    const { low_mm: low, high_mm: high } = this.viewer.extent;
    const angle = (this.shown.degrees * Math.PI) / 180;
    return [(x - (low[0] + high[0]) / 2) * Math.cos(angle) + (y - (low[1] + high[1]) / 2) * Math.sin(angle), -z];
  }

  get middleMm() {
    const { low_mm: low, high_mm: high } = this.viewer.extent;
    return [0, -(low[2] + high[2]) / 2];
  }

  get spanMm() {
    const { low_mm: low, high_mm: high } = this.viewer.extent;
    return [Math.min(high[0] - low[0], this.figure.closest(".comparing") ? 400 : 500), high[2] - low[2]];
  }

  request() {
    return { degrees: this.degrees, url: `${this.viewer.base}/mip?degrees=${this.degrees}` };
  }

  parse(layer) {
    const pet = decoded(layer);
    return { pet, smooth: enlarged(pet) };
  }

  /** The hottest of the pixels around, since one of them may be too small to point at. */
  valuesAt([rightwards, downwards]) {
    const { pet } = this.shown;
    const steps = [-1, 0, 1].map((step) => (step * pet.width_mm) / pet.columns);
    const around = steps.flatMap((dx) => steps.map((dy) => valueAt(pet, [rightwards + dx, downwards + dy])));
    return [around[4] === null ? null : Math.max(...around), null];
  }

  scroll(steps) {
    this.degrees = (((this.degrees + 15 * steps) % 360) + 360) % 360;
    this.viewer.update();
  }

  pointAt([rightwards_mm, downwards]) {
    const query = new URLSearchParams({ degrees: this.shown.degrees, rightwards_mm, z_mm: -downwards });
    return call("GET", `${this.viewer.base}/mip/hottest?${query}`);
  }

  paint(pen) {
    const { look, findings, dismissed, selected, point } = this.viewer;
    // Dimmed, since a white field would glare beside the dark slices.
    pen.globalAlpha = 0.78;
    this.paintLayer(pen, "smooth", INVERSE, 0, look.top);
    pen.globalAlpha = 1;
    const ring = (mm, radius, style) => {
      const [x, y] = this.toPixels(this.project(mm));
      Object.assign(pen, style).beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.stroke();
      return [x, y];
    };
    for (const one of look.outlines ? dismissed : []) ring(one.peak_lps_mm, 6, { strokeStyle: "#1d7a45", lineWidth: 1.2 });
    const listed = look.outlines ? findings.filter((one) => one.verdict !== "rejected") : [];
    for (const finding of listed) {
      // In a crowd, large rings and numbers would hide the uptake.
      const isNumbered = listed.length <= MOST_NUMBERED || finding.id === selected;
      const style = { strokeStyle: finding.counts ? "#0083a8" : "#b86a00", lineWidth: finding.id === selected ? 2.5 : 1.2 };
      const [x, y] = ring(finding.measured.peak_lps_mm, isNumbered ? 12 : 4, style);
      if (isNumbered) this.paintText(pen, `${finding.id}`, x + 16, y - 14, colourOf(finding));
    }
    if (look.crosshair) this.paintCrosshair(pen, this.project(point));
    this.paintScale(pen, INVERSE);
    this.paintSides(pen, ["RL", "AP", "LR", "PA"][Math.round(this.shown.degrees / 90) % 4]);
    this.caption(`MIP · ${this.shown.degrees}°`);
    this.probe(this.hovered);
  }
}

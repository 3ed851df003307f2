// The four views, with what they share: the crosshair, the zoom and the look of the images.

import { $, call } from "./common.js";
import { MipPane, RETRY_MS, SlicePane } from "./panes.js";
import { clamp } from "./pictures.js";

const LONGEST_STEP_MM = 3.5;
const WHEEL_NOTCH = 40;
const DRAG_PIXELS = 4;

const figures = () => document.querySelectorAll(".panes figure");

/** The prior's view of that plane goes with it. */
function toggleAlone({ figure: { dataset, classList } }) {
  const wanted = !classList.contains("alone");
  for (const one of figures()) one.classList.toggle("alone", wanted && one.dataset.plane === dataset.plane);
}

export class Viewer {
  /** The pane that the keys act on, in whichever viewer. */
  static active;
  look = {};
  findings = [];
  dismissed = [];

  /**
   * `onPick` gets each point that is clicked, in LPS mm. `onOpen` is called once there are images.
   * A viewer that stands `beside` another shares its look, and leaves the tools to it.
   */
  constructor(root, onPick, onOpen, beside) {
    Object.assign(this, { root, onPick, onOpen });
    this.panes = [...root.children].map(
      (figure) => new (figure.dataset.plane === "mip" ? MipPane : SlicePane)(this, figure),
    );
    this.mip = this.panes.at(-1);
    this.panes.forEach((pane) => this.listenTo(pane));
    this.activate(Viewer.active ?? this.panes[0]);
    if (beside) return Object.assign(this, { look: beside.look });
    $("#tools").oninput = ({ target }) => {
      if (target.matches("select")) target.blur(); // So that the keys go on working.
      this.readControls();
    };
    $("#reset").onclick = () => this.reset();
    this.readControls();
  }

  /** It tries until it succeeds. A new version of the study opens where the reader was looking. */
  async open(base, start) {
    Object.assign(this, { base, extent: null });
    for (const pane of this.panes) pane.clear("Loading…");
    while (base === this.base && !this.extent) {
      try {
        const extent = await call("GET", `${base}/extent`);
        if (base === this.base) this.showFrom(extent, start);
      } catch (error) {
        if (base !== this.base) return;
        for (const pane of this.panes) pane.clear(`Not loaded. ${error.message}`);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }

  showFrom(extent, start) {
    this.extent = extent;
    if (this.point) this.goTo(this.point, true);
    else Object.assign(this, { point: start ?? extent.chest_centre_mm }).reset();
    this.onOpen();
  }

  update(changes) {
    Object.assign(this, changes).redraw();
    this.onUpdate?.();
  }

  redraw() {
    this.panes.forEach((pane) => pane.update());
  }

  covers(point) {
    return point.every((mm, axis) => mm >= this.extent.low_mm[axis] && mm <= this.extent.high_mm[axis]);
  }

  reset() {
    if (!this.extent) return;
    Object.assign(this, { zoom: 1, middle: this.extent.chest_centre_mm });
    this.mip.degrees = 0;
    this.goTo(this.point);
  }

  /** A whole number of steps spans a PET voxel, so that every PET slice is visited. */
  stepMm(axis) {
    const spacing = this.extent.spacing_mm[axis];
    return spacing / Math.ceil(spacing / LONGEST_STEP_MM);
  }

  goTo(point, keepsView = false) {
    if (!this.extent) return;
    const { low_mm: low, high_mm: high, spacing_mm: spacing } = this.extent;
    this.point = point.map((mm, axis) => {
      const [first, step] = [low[axis] + spacing[axis] / 2, this.stepMm(axis)];
      return first + step * Math.round((clamp(mm, first, high[axis] - spacing[axis] / 2) - first) / step);
    });
    const reach = 110 / this.zoom ** 2;
    if (!keepsView) this.middle = this.middle.map((mm, i) => clamp(mm, this.point[i] - reach, this.point[i] + reach));
    this.update();
  }

  zoomTo(wanted) {
    const zoom = clamp(wanted, 0.25, 8);
    // From the middle of the chest at first, towards the crosshair as it closes in.
    const share = Math.min(zoom ** -2, 1);
    const middle = this.point.map((mm, i) => mm + (this.extent.chest_centre_mm[i] - mm) * share);
    this.update({ zoom, middle });
  }

  readControls() {
    if ($("#window").value) [this.look.level, this.look.width] = $("#window").value.split(" ").map(Number);
    Object.assign(this.look, {
      mode: $("#mode").value,
      top: $("#top").valueAsNumber,
      opacity: $("#opacity").valueAsNumber,
      outlines: $("#outlines").checked,
      crosshair: $("#crosshair").checked,
    });
    $("#top-shown").value = this.look.top;
    this.update();
  }

  activate(pane) {
    Viewer.active = pane;
    for (const figure of figures()) figure.classList.toggle("active", figure === pane.figure);
  }

  listenTo(pane) {
    const { canvas } = pane;
    let press = null;
    let rolled = 0;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.ondblclick = () => toggleAlone(pane);
    canvas.onwheel = (event) => {
      event.preventDefault();
      // A mouse sends a notch at a time, and a touchpad many small moves.
      rolled += event.deltaMode ? WHEEL_NOTCH * event.deltaY : event.deltaY;
      if (Math.abs(rolled) < WHEEL_NOTCH || !this.extent) return;
      if (event.ctrlKey) this.zoomTo(this.zoom * 1.15 ** -Math.sign(rolled));
      else pane.scroll(Math.sign(rolled));
      rolled = 0;
    };
    canvas.onpointerdown = (event) => {
      if (!pane.shown || !this.extent) return;
      canvas.setPointerCapture(event.pointerId);
      press = { event, level: this.look.level, width: this.look.width, middle: this.middle, turned: 0 };
    };
    canvas.onpointermove = (event) => {
      this.activate(pane);
      if (!pane.shown || !this.extent) return;
      pane.probe((pane.hovered = pane.toMm(event)));
      if (press) this.drag(pane, press, event);
    };
    canvas.onpointerup = async (event) => {
      const isClick = press && !press.isDrag && event.button === 0;
      press = null;
      if (!isClick) return;
      const point = await pane.pointAt(pane.toMm(event));
      this.goTo(point, pane !== this.mip);
      this.onPick(point);
    };
    canvas.onpointercancel = () => (press = null);
    canvas.onpointerleave = () => {
      pane.probe((pane.hovered = null));
      pane.draw();
    };
  }

  drag(pane, press, event) {
    const [dx, dy] = [event.clientX - press.event.clientX, event.clientY - press.event.clientY];
    press.isDrag ||= Math.hypot(dx, dy) > DRAG_PIXELS;
    if (!press.isDrag) return;
    if (pane === this.mip) {
      const turned = Math.round(-dx / 20);
      pane.scroll(turned - press.turned);
      press.turned = turned;
    } else if (press.event.button === 2) {
      $("#window").value = "";
      this.look.width = clamp(press.width * 1.005 ** dx, 10, 4000);
      this.look.level = clamp(press.level + (dy * press.width) / 300, -1000, 2000);
      this.update();
    } else if (press.event.button === 1 || press.event.shiftKey) {
      const moved = pane.project(press.middle).map((mm, i) => mm - [dx, dy][i] / pane.pixelsPerMm);
      this.update({ middle: pane.pointAt(moved, press.middle) });
    } else {
      this.goTo(pane.pointAt(pane.toMm(event)), true);
    }
  }

  get keys() {
    const then = (change) => () => (change(), this.readControls());
    const cycle = (select) =>
      then(() => (select.selectedIndex = (select.selectedIndex + 1) % select.querySelectorAll(":not([hidden])").length));
    const brighter = then(() => $("#top").stepDown(2));
    return {
      arrowup: () => Viewer.active.scroll(-1),
      arrowdown: () => Viewer.active.scroll(1),
      pageup: () => Viewer.active.scroll(-5),
      pagedown: () => Viewer.active.scroll(5),
      arrowleft: () => this.mip.scroll(1),
      arrowright: () => this.mip.scroll(-1),
      f: cycle($("#mode")),
      w: cycle($("#window")),
      o: () => $("#outlines").click(),
      x: () => $("#crosshair").click(),
      "+": brighter,
      "=": brighter,
      "-": then(() => $("#top").stepUp(2)),
      z: () => this.zoomTo(this.zoom < 4 ? 2 * this.zoom : 1),
      v: () => toggleAlone(Viewer.active),
      0: () => this.reset(),
    };
  }
}

const mip = document.getElementById("mip");
const turn = document.getElementById("turn");
const frames = Number(turn.max) + 1;
const width = mip.viewBox.baseVal.width;

function show(frame) {
  turn.value = ((frame % frames) + frames) % frames;
  mip.querySelector("image").setAttribute("x", -turn.value * width);
  mip.querySelectorAll(".frame").forEach((rings, index) => {
    rings.setAttribute("display", index === Number(turn.value) ? "inline" : "none");
  });
  const letters = ["RL", "AP", "LR", "PA"][Math.round((4 * turn.value) / frames) % 4];
  mip.querySelectorAll(".side").forEach((side, index) => (side.textContent = letters[index]));
}

let grabbed = null;
turn.addEventListener("input", () => show(Number(turn.value)));
mip.addEventListener("pointerdown", (event) => (grabbed = [event.clientX, Number(turn.value)]));
addEventListener("pointerup", () => (grabbed = null));
addEventListener("pointermove", (event) => {
  if (grabbed) show(grabbed[1] - Math.round((event.clientX - grabbed[0]) / 14));
});

{% include "controls.js" %}

const mip = document.getElementById("mip");
const turn = document.getElementById("turn");
const frames = Number(turn.max) + 1;
const width = mip.viewBox.baseVal.width;

function show(frame) {
  turn.value = ((frame % frames) + frames) % frames;
  const angle = (2 * Math.PI * turn.value) / frames;
  mip.querySelector("image").setAttribute("x", -turn.value * width);
  for (const mark of mip.querySelectorAll(".mark")) {
    const { x, y, down } = mark.dataset;
    const across = width / 2 + x * Math.cos(angle) + y * Math.sin(angle);
    mark.setAttribute("transform", `translate(${across} ${down})`);
  }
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

document.querySelector("nav").addEventListener("change", (event) => {
  document.body.dataset.layer = event.target.value;
  document.body.style.setProperty("--layer", event.target.value);
});

document.getElementById("copy").addEventListener("click", (event) => {
  const text = document.getElementById("text");
  getSelection().selectAllChildren(text);
  navigator.clipboard?.writeText(text.textContent).then(() => (event.target.textContent = "Copied"));
});

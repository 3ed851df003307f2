document.querySelector("nav").addEventListener("change", (event) => {
  document.body.dataset.layer = event.target.value;
  document.body.style.setProperty("--layer", event.target.value);
});

document.getElementById("copy").addEventListener("click", (event) => {
  const text = document.getElementById("text");
  getSelection().selectAllChildren(text);
  navigator.clipboard?.writeText(text.textContent).then(() => (event.target.textContent = "Copied"));
});

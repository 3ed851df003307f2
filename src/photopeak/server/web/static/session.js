import { $, call, toast } from "./common.js";

$("#log-out").onclick = async () => {
  await call("POST", "/logout");
  sessionStorage.clear();
  location.assign("/login");
};

for (const button of document.querySelectorAll("[data-close]")) {
  button.onclick = () => button.closest("dialog").close("");
}

// No action may fail in silence.
addEventListener("unhandledrejection", ({ reason }) => {
  toast(reason.status ? reason.message : `That did not go through: ${reason.message}.`);
});

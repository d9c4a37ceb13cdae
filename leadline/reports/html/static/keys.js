// A key press works the button or link that is marked with it in data-key.
"use strict";

let leaving = false;
// The labels that were pressed for the answer on this page. Each sending of the form carries all of them.
const pressed = new Map();
window.addEventListener("pageshow", () => ((leaving = false), pressed.clear()));
document.addEventListener("formdata", ({ formData }) => pressed.forEach((value, name) => formData.set(name, value)));
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  // On a layout without Latin letters, the key's place stands for its letter.
  const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace(/^Key/, "");
  const control = document.querySelector(`[data-key="${CSS.escape(letter.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  // Until the next page has come, a further label still counts for the answer that is shown. Nothing else does.
  if (event.repeat || (leaving && !(control.name && pressed.size))) return;
  if (control.name) pressed.set(control.name, control.value);
  leaving = true;
  control.click();
});

import { api } from "./api.js";

function readValue(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if (!("lines" in field.dataset)) return field.value;
  return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
}

for (const form of document.querySelectorAll("form[data-url]")) {
  const status = form.querySelector("[role=status]");
  const showStatus = (text, failed = false) => {
    status.textContent = text;
    status.classList.toggle("failed", failed);
  };
  form.addEventListener("input", () => showStatus("Not saved yet"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = [...form.elements].filter((field) => field.name);
    const body = Object.fromEntries(fields.map((field) => [field.name, readValue(field)]));
    api("PATCH", form.dataset.url, body).then(
      () => showStatus("Saved"),
      (error) => showStatus(error.message, true),
    );
  });
}

import { api } from "./api.js";

const loadTime = performance.now();
const selectAll = (selector) => document.querySelectorAll(selector);

// Submit `form` with `send`, then reload the page. An error is displayed inside the form.
function handleSubmit(form, send) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [button, alert] = [form.querySelector("button"), form.querySelector("[role=alert]")];
    button.disabled = true;
    try {
      await send(new FormData(form));
      location.reload();
    } catch (error) {
      Object.assign(alert, { textContent: error.message, hidden: false });
      button.disabled = false;
    }
  });
}

for (const form of selectAll("form[data-judge]")) {
  handleSubmit(form, async (answers) => {
    for (const [course, answer] of answers) await api("POST", form.dataset.judge, { course, answer });
  });
}

for (const form of selectAll("form[data-post]")) {
  handleSubmit(form, (fields) => {
    const body = Object.fromEntries(fields);
    if ("timed" in form.dataset) body.seconds = Math.min((performance.now() - loadTime) / 1000, 86400);
    return api("POST", form.dataset.post, body);
  });
}

// An empty field means the default, so it is omitted from the query string.
for (const form of selectAll("form[data-query]")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  });
}

for (const button of selectAll("[data-delete]")) {
  button.addEventListener("click", async () => {
    if (!confirm("Delete this entry?")) return;
    await api("DELETE", button.dataset.delete).finally(() => location.reload());
  });
}

document.getElementById("print")?.addEventListener("click", () => print());

// Enable the buttons last: a native submission before the handlers are attached would lose the input.
for (const button of selectAll("form button:disabled")) button.disabled = false;

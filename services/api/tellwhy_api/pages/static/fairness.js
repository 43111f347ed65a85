import { api } from "./api.js";

const form = document.querySelector("#compare");

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { group, method, epsilon } = form.elements;
  const status = form.querySelector("[role=status]");
  const fairness = {
    method: method.value,
    attribute: group.selectedOptions[0]?.dataset.attribute,
    group: [group.value],
    epsilon: epsilon.valueAsNumber,
  };
  event.submitter.disabled = true;
  try {
    const model = encodeURIComponent(form.dataset.model);
    let job = await api("POST", `/v1/models/${model}/trade-offs`, { fairness });
    while (job.state === "queued" || job.state === "running") {
      status.textContent = `${job.stage}: ${Math.round(100 * job.progress)}%`;
      await new Promise((resolve) => setTimeout(resolve, 400));
      job = await api("GET", `/v1/jobs/${job.id}`);
    }
    if (job.state !== "succeeded") throw new Error(job.error ?? "The job was cancelled.");
    location.assign(`/analyses/${job.result.id}`);
  } catch (error) {
    status.textContent = error.message;
  }
  event.submitter.disabled = false;
});

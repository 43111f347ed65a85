// Renders a study's steps read-only, as participants will see them.
import { renderStep } from "./steps.js";

for (const container of document.querySelectorAll(".preview")) {
  container.append(...JSON.parse(container.dataset.steps).map((step) => renderStep(step)));
}

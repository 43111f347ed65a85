// The buttons that pilot, open and close a study.
import { api } from "../api.js";

for (const button of document.querySelectorAll("[data-post]")) {
  button.addEventListener("click", async () => {
    const { post, warning } = button.dataset;
    if (warning && !confirm(warning)) return;
    try {
      const invitation = await api("POST", post);
      // A unique id per click, so that the researcher can pilot more than once.
      if (post.endsWith("/pilot")) location.assign(`${invitation.link}?id=pilot-${Date.now()}`);
      else location.reload();
    } catch (error) {
      Object.assign(document.getElementById("error"), { textContent: error.message, hidden: false });
    }
  });
}

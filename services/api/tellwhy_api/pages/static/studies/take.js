// Runs a participant's session. The server stores the current step, so a reload loses nothing.
import { element as el } from "../api.js";
import { renderStep } from "./steps.js";

const $ = (id) => document.getElementById(id);
const { study, code } = document.body.dataset;
const query = new URLSearchParams(location.search);
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Storage can be blocked. The id in the link then still resumes the session.
function accessStorage(name, value) {
  try {
    if (value) localStorage.setItem(`tellwhy:${code}:${name}`, value);
    return localStorage.getItem(`tellwhy:${code}:${name}`);
  } catch {
    return value;
  }
}

const generateId = () => `anonymous-${crypto.getRandomValues(new Uint32Array(4)).join("")}`;
const id = query.get("PROLIFIC_PID") ?? query.get("id") ?? accessStorage("id") ?? accessStorage("id", generateId());
let token = accessStorage(`token:${id}`);
let hasWithdrawn = false;

// Every request is idempotent, so a failed one is retried with exponential backoff.
async function sendRequest(method, path, body) {
  for (let delay = 0.5; ; delay = Math.min(2 * delay, 5)) {
    try {
      const response = await fetch(path, {
        method,
        headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(20000),
      });
      if (response.status < 500 && response.status !== 429) {
        const data = response.status === 204 ? {} : await response.json();
        $("connection").textContent = "";
        return { status: response.status, ok: response.ok, data };
      }
    } catch {
      // A network error is reported below, like a 5xx response.
    }
    $("connection").textContent = "The connection was lost. Trying again… Please keep this page open.";
    await sleep(delay);
  }
}

function replaceContent(node) {
  $("content").replaceChildren(node);
  scrollTo(0, 0);
  node.querySelector("h1").focus({ preventScroll: true });
}

function showNotice(title, text) {
  replaceContent(el("div", { class: "step narrow" }, el("h1", { tabindex: "-1" }, title), el("p", {}, text)));
}

async function showStep({ ok, data: step }) {
  if (hasWithdrawn) return;
  if (!ok) return showNotice("The study cannot go on", step.detail);
  $("position").textContent = step.task ? `Task ${step.task} of ${step.tasks}` : "Research study";
  $("progress").value = step.step / step.steps;
  $("withdraw").hidden = false;
  $("withdraw").textContent = step.kind === "consent" ? "I do not agree" : "Withdraw and erase my answers";
  $("connection").textContent = step.notice ?? "";
  replaceContent(renderStep(step, submitAnswer));
  if (step.kind === "wait") {
    await sleep(step.wait_seconds);
    showStep(await sendRequest("GET", "/v1/stimuli/next"));
  }
}

async function submitAnswer(body) {
  const result = await sendRequest("POST", "/v1/decisions", body);
  // 409 means that another tab has advanced the session, so fetch the current step.
  showStep(result.status === 409 ? await sendRequest("GET", "/v1/stimuli/next") : result);
}

async function startSession() {
  const resumed = token && (await sendRequest("GET", "/v1/stimuli/next"));
  if (resumed && resumed.status !== 401) return showStep(resumed);
  token = null;
  const path = `/v1/studies/${encodeURIComponent(study)}/participants`;
  const { ok, data } = await sendRequest("POST", path, { join_code: code, external_id: id });
  if (!ok) return showNotice("You cannot join this study", data.detail);
  token = accessStorage(`token:${id}`, data.token);
  showStep(await sendRequest("GET", "/v1/stimuli/next"));
}

$("withdraw").addEventListener("click", () => {
  $("confirm").returnValue = "stay";
  $("confirm").showModal();
});
$("confirm").addEventListener("close", async () => {
  if ($("confirm").returnValue !== "leave") return;
  const { ok, data } = await sendRequest("DELETE", "/v1/participation");
  if (!ok) return void ($("connection").textContent = data.detail);
  hasWithdrawn = $("withdraw").hidden = true;
  showNotice("You have left the study", "Your answers have been erased. You can close this page.");
});

startSession();

import { api, element } from "./api.js";

const PAGE_SIZE = 25;
const getElement = (id) => document.getElementById(id);
const datasetPath = `/v1/datasets/${encodeURIComponent(getElement("catalogue").dataset.dataset)}`;
const filters = getElement("filters");
const editor = getElement("editor");
const form = editor.querySelector("form");
const EDIT_LABELS = {
  words: ["Rename", "What sentences should call it, such as “the discussion board”"],
  sentences: ["Reword", "The sentence that people should read"],
};

let offset = 0;
let latestRequestId = 0;

async function loadPage() {
  const requestId = ++latestRequestId;
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  history.replaceState(null, "", `?${query}`);
  let page = { items: [], total: 0 };
  let words, errorMessage;
  try {
    page = await api("GET", `${datasetPath}/features?${query}&limit=${PAGE_SIZE}&offset=${offset}`);
    const day = filters.as_of_day.value && `&as_of_day=${filters.as_of_day.value}`;
    words = await api("GET", `${datasetPath}/words?limit=1000${day}`);
  } catch (error) {
    errorMessage = error.message;
  }
  if (requestId !== latestRequestId) return; // discard a stale response

  const range = `${offset + 1} to ${offset + page.items.length} of ${page.total.toLocaleString("en")}`;
  getElement("status").textContent = errorMessage ?? (page.total ? `Features ${range}` : "No feature matches.");
  getElement("status").className = errorMessage ? "notice bad" : "muted";
  getElement("features").replaceChildren(...page.items.map(renderFeatureRow));
  if (words) getElement("words").replaceChildren(...words.items.map(renderWordRow));
  Object.assign(getElement("download"), { hidden: !page.total, href: `${datasetPath}/features?${query}&format=csv` });
  getElement("pager").hidden = page.total <= PAGE_SIZE;
  getElement("previous").disabled = offset === 0;
  getElement("next").disabled = !page.next;
}

function renderFeatureRow(feature) {
  const metadata = [
    feature.family,
    `unit: ${feature.unit}`,
    `from ${feature.root} data`,
    `depth ${feature.depth} (${feature.functions.join(", ")})`,
    `readability ${feature.readability.toFixed(1)} of 5`,
  ];
  const reworded = feature.overridden && element("span", { class: "badge" }, "reworded");
  const summary = element("div", {},
    element("p", {}, feature.description, " ", reworded),
    element("p", { class: "muted" }, metadata.join(" · ")),
    element("code", { class: "muted" }, feature.name));
  return element("li", {}, summary, createEditButton("sentences", feature.name, feature.description, feature.overridden));
}

function renderWordRow(word) {
  const summary = element("span", {}, element("code", {}, word.name), " ", word.words);
  return element("li", {}, summary, createEditButton("words", word.name, word.words, word.renamed));
}

function createEditButton(field, name, text, isOverridden) {
  const [verb, label] = EDIT_LABELS[field];
  const button = element("button", { class: "quiet", "aria-label": `${verb} ${name}` }, verb);
  button.onclick = () => {
    Object.assign(editor.dataset, { field, name });
    getElement("editor-title").textContent = verb;
    getElement("editor-name").textContent = name;
    getElement("editor-label").textContent = label;
    getElement("editor-problem").hidden = true;
    form.querySelector("[value=reset]").hidden = !isOverridden;
    form.text.value = text;
    editor.showModal();
  };
  return button;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const action = event.submitter.value;
  if (action === "cancel") return editor.close();
  const { field, name } = editor.dataset;
  try {
    await api("PATCH", `${datasetPath}/profile`, { [field]: { [name]: action === "save" ? form.text.value : null } });
  } catch (error) {
    return Object.assign(getElement("editor-problem"), { hidden: false, textContent: error.message });
  }
  editor.close();
  await loadPage();
  const label = `${EDIT_LABELS[field][0]} ${name}`;
  [...document.querySelectorAll("li button")].find((button) => button.ariaLabel === label)?.focus();
};

async function goToOffset(newOffset) {
  offset = newOffset;
  await loadPage();
  getElement("catalogue").scrollIntoView();
}

let debounceTimer;
filters.oninput = () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => {
    offset = 0;
    loadPage();
  }, 200);
};
filters.onsubmit = (event) => event.preventDefault();
getElement("previous").onclick = () => goToOffset(offset - PAGE_SIZE);
getElement("next").onclick = () => goToOffset(offset + PAGE_SIZE);

for (const [name, value] of new URLSearchParams(location.search)) {
  const field = filters.elements.namedItem(name);
  if (field) field.value = value;
}
loadPage();

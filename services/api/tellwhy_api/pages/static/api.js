// Calls the API with the session cookie, or with `token`. Throws the `detail` of an error response.
export async function api(method, path, body, token) {
  const headers = { "X-Requested-With": "tellwhy" };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body !== undefined) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  if (response.ok) return response.status === 204 ? null : response.json();
  const problem = await response.json().catch(() => ({ detail: "The server is not answering." }));
  throw Object.assign(new Error(problem.detail), { status: response.status });
}

// Creates an element. String children become text nodes, never HTML.
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

// Move the token from the URL to the history state, where it survives a reload.
if (location.hash.startsWith("#tw_")) history.replaceState(location.hash.slice(1), "", location.pathname);
addEventListener("hashchange", () => location.hash.startsWith("#tw_") && location.reload());

const status = document.querySelector("[role=status]");
try {
  const response = await fetch("/outlook/mine", {
    headers: { Authorization: `Bearer ${history.state}` },
  });
  if (response.ok) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.querySelector("main").replaceWith(page.querySelector("main"));
  } else if (response.status === 401) {
    status.textContent = "This link has run out, or is not whole. Get a new one where you got it.";
  } else {
    status.textContent = (await response.json()).detail;
  }
} catch {
  status.textContent = "The server is not answering. Try again in a moment.";
}

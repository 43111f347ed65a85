// A one-time link carries its secret in the fragment.
const secret = location.hash.slice(1);
if (secret) {
  history.replaceState(null, "", location.pathname);
  const form = document.querySelector("form");
  form.elements.key.value = secret;
  form.submit();
}

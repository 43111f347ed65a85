import { api } from "./api.js";

document.getElementById("sign-out").addEventListener("click", async () => {
  await api("POST", "/sign-out").finally(() => location.assign("/sign-in"));
});

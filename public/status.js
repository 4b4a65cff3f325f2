// A frame whose own refresh fails stays on the browser's error for good, so this fetches the page instead.
const refresh = async () => {
  // A sandbox may not read its own URL.
  if (origin === "null") return location.reload();
  try {
    const reply = await fetch(location.href, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(5000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!fresh.querySelector("body[data-status]")) throw new Error("a proxy's page");
    document.body.replaceWith(fresh.body);
    document.title = fresh.title;
  } catch {
    document.body.dataset.lost = "";
    document.title = "Storage health is unknown";
  }
  setTimeout(refresh, 2000);
};
setTimeout(refresh, 2000);

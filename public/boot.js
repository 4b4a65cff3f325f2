// Hydrates the page's islands. The page is complete without them, so the download waits for the first paint.
await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
const app = await import("./app.js");
await app.default({ module_or_path: new URL("app_bg.wasm", import.meta.url) });
app.hydrate();
for (const island of document.querySelectorAll("leptos-island")) {
  app[island.dataset.component](island);
}
document.documentElement.dataset.hydrated = "";

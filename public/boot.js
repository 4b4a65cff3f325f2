// Starts the page's islands. The page is complete without them, so the download waits for the first paint.
await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
const app = await import("./app.js");
await app.default({ module_or_path: new URL("app_bg.wasm", import.meta.url) });
app.start();
document.documentElement.dataset.hydrated = "";

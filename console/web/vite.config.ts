import { defineConfig } from "vite";

const terret = process.env.TERRET_URL ?? "http://127.0.0.1:3000";

export default defineConfig({
  build: {
    // The first versions with `light-dark()`.
    target: ["chrome123", "firefox120", "safari17.5"],
    // The content security policy allows no inline font.
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 600,
    // Libraries mark modules with "use client", which means nothing without server rendering.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    license: { fileName: "licenses.txt" },
  },
  server: { proxy: { "/v1": { target: terret, ws: true }, "/openapi.json": { target: terret } } },
});

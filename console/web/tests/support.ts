import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { type APIRequestContext, test as base, expect, type Locator, type Page } from "@playwright/test";
import axe from "axe-core";

export { expect };

export function given(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run these tests with \`cargo xtask test browser\``);
  return value;
}

type Fixtures = {
  /** Console errors that a test provokes. Each must occur, and any other fails the test. */
  provoked: RegExp[];
  /** The API, with the admin key. */
  api: APIRequestContext;
  /** Starts a server on loopback for the length of the test, and gives its origin. */
  serve: (listener: RequestListener) => Promise<string>;
  /** A page that is signed in with that key. */
  admin: Page;
};

export const test = base.extend<Fixtures>({
  provoked: [
    async ({ context }, use) => {
      const errors: string[] = [];
      const provoked: RegExp[] = [];
      context.on(
        "console",
        (message) => message.type() === "error" && errors.push(`${message.text()} ${message.location().url}`),
      );
      context.on("weberror", (error) => errors.push(String(error.error())));
      await use(provoked);
      expect(errors.filter((error) => !provoked.some((pattern) => pattern.test(error)))).toEqual([]);
      expect(provoked.filter((pattern) => !errors.some((error) => pattern.test(error)))).toEqual([]);
    },
    { auto: true },
  ],
  api: async ({ playwright, baseURL }, use) => {
    const extraHTTPHeaders = { Authorization: `Bearer ${given("TERRET_KEY")}` };
    await use(
      await playwright.request.newContext({ baseURL, extraHTTPHeaders, failOnStatusCode: true, timeout: 0 }),
    );
  },
  serve: async ({ baseURL: _ }, use) => {
    const servers: Server[] = [];
    await use(async (listener) => {
      const server = createServer(listener).listen(0, "127.0.0.1");
      servers.push(server);
      await once(server, "listening");
      return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    });
    for (const server of servers) server.close().closeAllConnections();
  },
  admin: async ({ page }, use) => {
    await page.goto("/");
    await page.getByLabel("API key").fill(given("TERRET_KEY"));
    await press(page, "Sign in");
    await expect(page.getByRole("navigation", { name: "Main" })).toBeVisible();
    await use(page);
  },
});

export const press = (within: Page | Locator, name: string) =>
  within.getByRole("button", { name, exact: true }).click();

export const follow = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole("link", { name, exact: true }).click();

export async function fill(within: Page | Locator, fields: Record<string, string>) {
  for (const [label, value] of Object.entries(fields))
    await within.getByLabel(label, { exact: true }).fill(value);
}

/** Opens a dialog, fills it in and sends it. */
export async function submit(page: Page, opener: string, fields: Record<string, string>, button: string) {
  await press(page, opener);
  await fill(page.getByRole("dialog"), fields);
  await press(page.getByRole("dialog"), button);
  await expect(page.getByRole("dialog")).toBeHidden();
}

export async function download(page: Page, click: () => Promise<void>) {
  const [file] = await Promise.all([page.waitForEvent("download"), click()]);
  return { name: file.suggestedFilename(), text: readFileSync(await file.path(), "utf8") };
}

/** Runs a task through the API, and gives its response with its session's page. */
export async function run(api: APIRequestContext, base: string, input: unknown, more = {}) {
  const answer = await api.post("/v1/responses", {
    data: { input, metadata: { harness_id: base }, ...more },
  });
  const response = await answer.json();
  return { response, page: `/tasks/${response.metadata.session_id}` };
}

/** Makes a harness on the stand-in agent, and gives its id. */
export async function harness(api: APIRequestContext, name: string, settings = {}): Promise<string> {
  return (await (await api.post("/v1/harnesses", { data: { base: "stand-in", name, ...settings } })).json())
    .id;
}

/** Signs in with a new key that has only these scopes. */
export async function signInWith(page: Page, api: APIRequestContext, scopes: string[]) {
  const { secret } = await (await api.post("/v1/keys", { data: { name: scopes.join("-"), scopes } })).json();
  await page.goto("/");
  await page.getByLabel("API key").fill(secret);
  await press(page, "Sign in");
  await expect(page.getByRole("navigation", { name: "Main" })).toBeVisible();
}

export const jsonFile = (name: string, text: string) => ({
  name,
  mimeType: "application/json",
  buffer: Buffer.from(text),
});

const DESKTOP = { width: 1360, height: 860 };
const PHONE = { width: 390, height: 800 };
const LOOKS = [
  { name: "light", colorScheme: "light", size: DESKTOP },
  { name: "dark", colorScheme: "dark", size: DESKTOP },
  { name: "phone", colorScheme: "light", size: PHONE },
] as const;

/** Checks what is on show in both themes and on a phone. With TERRET_SCREENSHOTS, it saves a picture of each. */
export async function inspect(page: Page, screen: string) {
  await expect(page.getByText("Loading…")).toHaveCount(0);
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  for (const { name, colorScheme, size } of LOOKS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    const { violations } = await page.evaluate<axe.AxeResults>(
      "axe.run({ iframes: false, resultTypes: ['violations'] })",
    );
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect
      .soft(
        serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`),
        `${screen}, ${name}`,
      )
      .toEqual([]);

    const tooWide = await page
      .locator("html, dialog, .page-scroller, .conversation, .new-task, .traces, .changes")
      .evaluateAll((boxes) =>
        boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className || box.tagName),
      );
    expect.soft(tooWide, `${screen}, ${name}: scrolls sideways`).toEqual([]);
    if (process.env.TERRET_SCREENSHOTS)
      await page.screenshot({ path: `${process.env.TERRET_SCREENSHOTS}/${screen}-${name}.png` });
  }
  await page.setViewportSize(DESKTOP);
}

import type { Page } from "@playwright/test";
import { expect, fill, follow, harness, inspect, press, run, signInWith, test } from "./support";

const ASKS = { approvals: { rules: [{ tool: "shell", action: "ask" }] } };
const COLOURS = [
  { id: "r", label: "Red" },
  { id: "b", label: "<i>Blue</i>" },
];

const ask = (question: object) => `[[mcp:ask_user:${JSON.stringify(question)}]]`;
const pending = (page: Page) => page.locator(".request[data-pending=true]");
const inbox = (page: Page) =>
  page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: "Inbox" });

test("a held call is shown whole, then approved, denied with a reason, or outlived", async ({
  admin: page,
  api,
}) => {
  const long = `echo ${"very-".repeat(80)}long '<b>\u202e.\u00a0.\u3164' > denied.txt`;
  const script = `[[sh:echo yes > approved.txt]][[sh:${long}]][[sh:touch never.txt]]`;
  const task = await run(api, await harness(api, "Careful", ASKS), script, { background: true });
  await page.goto(task.page);
  await expect(pending(page).getByRole("definition")).toHaveText("echo yes > approved.txt");
  await expect(pending(page)).toContainText("Expires in 30 min");
  await expect(inbox(page)).toHaveText("Inbox 1");
  await page.setViewportSize({ width: 1360, height: 500 });
  await press(page, "Approve");

  await expect(pending(page).getByRole("definition")).toHaveText(
    long.replace("\u202e.\u00a0.\u3164", "U+202E.U+00A0.U+3164"),
  );
  await expect(page.getByText("Waiting for a decision…")).toBeInViewport();
  // The tail of a double click approves nothing.
  await page
    .getByRole("button", { name: "Approve" })
    .evaluate((button) => button.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 2 })));
  await fill(page, { "Reason for denying": "Too <b>long</b>." });
  await inspect(page, "approval");
  await press(page, "Deny");
  await expect(pending(page)).toContainText("never.txt");
  await press(page, "Stop");
  await expect(page.locator(".request .badge")).toHaveText(["Approved", "Denied", "No longer asked"]);
  await expect(page.getByText("Reason: Too <b>long</b>.")).toBeVisible();
  await expect(page.locator(".turn .chip")).toHaveText(["approved.txt"]);
  await expect(inbox(page)).toHaveText("Inbox");
});

test("a choice is made in the conversation, on the model that asked", async ({ admin: page, api }) => {
  const question = ask({ kind: "choice", options: COLOURS, prompt: "Which **colour**?" });
  const task = await run(api, "stand-in", question, { model: "second" });
  await page.goto(task.page);
  await expect(pending(page)).toContainText("Which **colour**?");
  await expect(page.locator(".markdown, .notice")).toHaveCount(0);
  await inspect(page, "question");
  await press(page, "<i>Blue</i>");
  await expect(page.locator(".prompt").last()).toHaveText("<i>Blue</i>");
  await expect(page.locator(".facts").nth(1)).toContainText("Completedsecond");
  await expect(pending(page)).toHaveCount(0);
});

test("a secret answer reaches the agent, and is in neither the page nor its storage", async ({
  admin: page,
  api,
  provoked,
}) => {
  const task = await run(api, "stand-in", ask({ kind: "secret", prompt: "The token?" }));
  await page.goto(task.page);
  await expect(page.getByLabel("Secret", { exact: true })).toHaveAttribute("type", "password");
  await fill(page, { Secret: "hunter2 hunter2" });
  const kept = () =>
    page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.body.innerHTML]));

  // A task that was not confirmed is what the tab would otherwise remember.
  await page.route("/v1/responses", (route) => route.abort(), { times: 1 });
  provoked.push(/ERR_FAILED.*\/v1\/responses/);
  await press(page, "Answer");
  await expect(page.getByRole("alert")).toContainText("cannot be reached");
  expect(await kept()).not.toMatch(/hunter2|unconfirmed/);
  await inspect(page, "secret");

  await press(page, "Answer");
  await expect(page.locator(".facts").nth(1)).toContainText("Completed");
  await fill(page, { "Follow-up": "[[sh:cat ../tmp/secrets/* | wc -c]]" });
  await press(page, "Send");
  await expect(page.locator(".markdown").last()).toHaveText("tool output: 15");
  expect(await kept()).not.toContain("hunter2");
});

test("the inbox counts what waits, and takes decisions and answers from whoever may run", async ({
  admin: page,
  api,
  browser,
}) => {
  await follow(page, "Inbox");
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  const tasks = [
    await run(api, await harness(api, "Asks first", ASKS), "Ship it [[sh:echo shipped]]", {
      background: true,
    }),
    await run(
      api,
      "stand-in",
      `Tidy up ${ask({ kind: "confirm", prompt: "Delete the old builds?", expires_in_seconds: 600 })}`,
    ),
    await run(api, "stand-in", `Release ${ask({ kind: "free_text", prompt: "What is it called?" })}`),
  ];
  await expect(inbox(page)).toHaveText("Inbox 3");
  await expect(page.getByRole("article").getByRole("link")).toHaveText([/^Ship it/, /^Tidy up/, /^Release/]);
  await inspect(page, "inbox");

  const reader = await (await browser.newContext()).newPage();
  await signInWith(reader, api, ["read"]);
  await inbox(reader).click();
  await expect(pending(reader)).toHaveCount(3);
  await expect(pending(reader).getByRole("button")).toHaveCount(0);
  await reader.close();

  await press(page, "Approve");
  await expect(inbox(page)).toHaveText("Inbox 2");
  await press(page, "No");
  await expect(inbox(page)).toHaveText("Inbox 1");
  await fill(page, { "Your answer": "Aurora" });
  await press(page, "Answer");
  await expect(page.getByText("Nothing needs you")).toBeVisible();

  const lastTurns = () =>
    Promise.all(
      tasks.map(async ({ response }) =>
        (await (await api.get(`/v1/sessions/${response.metadata.session_id}/turns`)).json()).turns.at(-1),
      ),
    );
  await expect
    .poll(lastTurns)
    .toMatchObject([{ assistant: expect.stringContaining("shipped") }, { user: "no" }, { user: "Aurora" }]);
});

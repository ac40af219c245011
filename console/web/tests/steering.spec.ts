import type { ServerResponse } from "node:http";
import { expect, fill, follow, inspect, press, run, test } from "./support";

test("a steer lands during a command", async ({ admin: page, api, serve }) => {
  const held: ServerResponse[] = [];
  const beacon = await serve((_, response) => held.push(response));
  const task = await run(api, "stand-in", `[[sh:curl -s ${beacon}]][[say:Done.]]`, { background: true });
  await page.goto(task.page);
  await expect.poll(() => held.length).toBe(1);
  await fill(page, { "Follow-up": "Use <b>tabs</b>" });
  await press(page, "Steer");
  await expect(page.locator(".steer")).toHaveText("Use <b>tabs</b> Steer landed");
  await expect(page.getByLabel("Follow-up")).toHaveValue("");
  await inspect(page, "steer-landed");

  held[0]?.end();
  await expect(page.locator(".facts")).toContainText("Completed");
  await expect(page.locator(".stretch")).toContainText("steered: Use");
  await expect(page.locator(".turn")).toHaveCount(1);
});

test("a steer that missed keeps its text, also across tabs, and goes as a follow-up", async ({
  admin: page,
  api,
}) => {
  const task = await run(api, "stand-in", "[[say:Waiting.]][[wait]]", { background: true });
  await page.goto(task.page);
  await expect(page.locator(".markdown")).toHaveText("Waiting.");
  // The task ends while the steer is on its way.
  await page.route(/\/steer$/, async (route) => {
    await expect(page.getByText("The agent takes a message between its steps.")).toBeVisible();
    await follow(page, "Trace");
    await api.post(`/v1/responses/${task.response.id}/cancel`);
    await route.continue();
  });
  await fill(page, { "Follow-up": "[[say:Too late.]]" });
  await Promise.all([page.waitForResponse(/\/steer$/), press(page, "Steer")]);
  await follow(page, "Conversation");
  await expect(page.getByText("The task ended before the agent had this.")).toBeVisible();
  await expect(page.getByLabel("Follow-up")).toHaveValue("[[say:Too late.]]");
  await expect(page.locator(".facts")).toContainText("Stopped");
  await inspect(page, "steer-missed");
  await press(page, "Send");
  await expect(page.locator(".markdown").last()).toHaveText("Too late.");
  await expect(page.getByText("The task ended before")).toHaveCount(0);
});

test("an unknown outcome is not called a miss, and a base that cannot steer offers none", async ({
  admin: page,
  api,
}) => {
  const task = await run(api, "stand-in", "[[wait]]", { background: true });
  await page.goto(task.page);
  // A real one would take the runner that all journeys share.
  await page.route(/\/steer$/, (route) => route.fulfill({ json: { outcome: "unknown" } }));
  await fill(page, { "Follow-up": "Stop there" });
  await press(page, "Steer");
  await expect(page.getByText("it is unknown whether the agent had this")).toBeVisible();
  await expect(page.getByLabel("Follow-up")).toHaveValue("Stop there");

  const json = await (await api.get("/v1/bases")).json();
  for (const base of json.bases) base.capabilities.steer = false;
  await page.route("/v1/bases", (route) => route.fulfill({ json }));
  await Promise.all([page.waitForResponse("/v1/bases"), page.reload()]);
  await expect(page.getByText("Working…")).toBeVisible();
  await expect(page.getByPlaceholder("to send when this task ends")).toBeVisible();
  await expect(page.getByRole("button", { name: "Steer" })).toHaveCount(0);
  await press(page, "Stop");
  await expect(page.locator(".facts")).toContainText("Stopped");
});

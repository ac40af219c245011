import { expect, follow, inspect, press, run, submit, test } from "./support";

test("a task whose agent was killed explains itself, is resumed with a note, and shows its attempt", async ({
  admin: page,
  api,
}) => {
  const task = await run(api, "stand-in", "[[say:Begun.]][[sh:echo half > work.txt; kill -KILL $PPID]]");
  await page.goto(task.page);
  await expect(page.locator(".notice")).toContainText(task.response.error.message);
  await expect(page.locator(".notice")).toContainText("Its files are as it left them.");
  await inspect(page, "interrupted");

  await submit(page, "Resume", { Note: "[[sh:cat work.txt]]" }, "Resume");
  await expect(page.locator(".facts").nth(1)).toContainText("Completed");
  await expect(page.locator(".markdown").last()).toContainText("half");
  await expect(page.getByRole("button", { name: "Resume" })).toHaveCount(0);
  await expect(page.locator(".prompt").last()).toHaveText("[[sh:cat work.txt]] Resumed");

  await follow(page, "Trace");
  await expect(page.getByText("Resumed: [[sh:cat work.txt]]")).toBeVisible();
  const { runners } = await (await api.get("/v1/runners")).json();
  const attempt = page.getByRole("group", { name: "Attempts" }).first().getByRole("row").nth(1);
  await expect(attempt).toContainText(new RegExp(`^1${runners[0].id}.*Ended$`));
  await inspect(page, "attempts");
});

test("a drained runner takes no task until it is undrained", async ({ admin: page, api }) => {
  const [{ id }] = (await (await api.get("/v1/runners")).json()).runners;
  await follow(page, "Runners");
  await press(page, `Drain ${id}`);
  const row = page.getByRole("row").filter({ hasText: id });
  await expect(row).toContainText("Drained");
  expect(Date.parse((await row.locator("time").getAttribute("datetime")) ?? "")).toBeGreaterThan(Date.now());
  const task = await run(api, "stand-in", "[[say:At last.]]", { background: true });
  await inspect(page, "drained");
  expect((await (await api.get(`/v1/responses/${task.response.id}/trace`)).json()).attempts).toEqual([]);

  await press(page, `Undrain ${id}`);
  await expect(row).not.toContainText("Drained");
  await page.goto(task.page);
  await expect(page.locator(".markdown")).toHaveText("At last.");
});

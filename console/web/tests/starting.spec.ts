import { createHash } from "node:crypto";
import {
  download,
  expect,
  fill,
  follow,
  harness,
  inspect,
  jsonFile,
  press,
  run,
  submit,
  test,
} from "./support";

test("a task is checked, and starts with a history and a schema", async ({ admin: page }) => {
  await page.getByLabel("Harness", { exact: true }).selectOption({ label: "stand-in" });
  await press(page, "History");
  const picker = page.getByRole("dialog").locator("input[type=file]");
  await picker.setInputFiles(jsonFile("chat.json", '{"turns": []}'));
  await expect(page.getByRole("alert")).toContainText("must be a list of messages");
  await inspect(page, "history-dialog");
  const messages = [
    { role: "user", content: "Name a <u>colour</u>." },
    { role: "tool", content: "ignored" },
    { role: "assistant", content: [{ type: "text", text: "Red." }] },
  ];
  const text = `\ufeff${JSON.stringify({ messages }, null, 2).replaceAll("\n", "\r\n")}`;
  await picker.setInputFiles(jsonFile("chat.json", text));
  await expect(page.locator(".chip")).toHaveText("chat.json 2 messages, 1 other part left out");

  await press(page, "Schema");
  await fill(page, { "JSON Schema": "{type: object}" });
  await press(page, "Use schema");
  await expect(page.getByRole("alert")).toContainText("not JSON");
  await fill(page, { "JSON Schema": '{"$ref": "other.json"}' });
  await press(page, "Use schema");
  await fill(page, { Task: '[[say:{"id":12345678901234567890,"tags":["a, b: {c}"],"more":{}}]]' });
  await press(page, "Check");
  await expect(page.getByRole("alert")).toContainText("other.json");
  await inspect(page, "preflight-blocked");

  await submit(page, "Schema", { "JSON Schema": '{"required": ["id"]}' }, "Use schema");
  await expect(page.getByRole("alert")).toHaveCount(0);
  await press(page, "Check");
  await expect(page.getByText("It would be accepted, and run on stand-in with first.")).toBeVisible();
  await press(page, "Run");

  const result = page.getByRole("group", { name: "Typed result" });
  await expect(result).toBeVisible();
  expect(await result.textContent()).toBe(
    '{\n  "id": 12345678901234567890,\n  "tags": [\n    "a, b: {c}"\n  ],\n  "more": {}\n}',
  );
  await expect(page.locator(".turn").first()).toHaveText("Name a <u>colour</u>.Red.Imported");
  await inspect(page, "typed");
  await follow(page, "Trace");
  await expect(page.locator(".panel")).toHaveCount(1);
  await follow(page, "New task");
  await expect(page.getByLabel("Task", { exact: true })).toBeVisible();
  await expect(page.locator(".chip")).toHaveCount(0);
});

test("an answer that never fits its schema shows the violation", async ({ admin: page, api }) => {
  const schema = { maximum: 5, title: "[[say:42]]" };
  await page.goto(
    (await run(api, "stand-in", "Count", { text: { format: { type: "json_schema", schema } } })).page,
  );
  await expect(page.getByRole("alert")).toContainText("maximum of 5");
});

test("a turn is branched to another harness, and the branch outlives its source", async ({
  admin: page,
  api,
  provoked,
}) => {
  await harness(api, "Second opinion");
  const source = await run(api, "stand-in", "Draft [[sh:echo one > notes]][[say:Drafted.]]");
  await run(api, "stand-in", "[[sh:echo two > notes]]", { previous_response_id: source.response.id });
  await page.goto(source.page);
  await press(page.locator(".turn").first(), "Branch");
  const dialog = page.getByRole("dialog");
  await fill(dialog, { Task: "[[sh:cat notes]]" });
  await dialog.getByLabel("Harness").selectOption({ label: "Second opinion" });
  await inspect(page, "branch-dialog");
  await press(dialog, "Branch");

  await expect(page.locator(".markdown")).toHaveText(["Drafted.", "tool output: one"]);
  await expect(page.locator(".facts").first()).toContainText("Inherited");
  await expect(page.locator(".session-links [aria-current]")).toContainText("Second opinion");
  await expect(page.locator(".origin")).toContainText("Branched from task 1 of");
  await expect(page.locator(".origin a")).toHaveAttribute("href", source.page);
  await inspect(page, "branch");

  await api.delete(`/v1/sessions/${source.response.metadata.session_id}`);
  provoked.push(/404.*\/v1\/sessions\//);
  await page.reload();
  await expect(page.locator(".origin")).toContainText("a deleted session");
  await expect(page.locator(".markdown").first()).toHaveText("Drafted.");
});

test("a turn is replayed with one change, and has its provenance and a bundle without content", async ({
  admin: page,
  api,
}) => {
  const prompt = "[[say:Confidential.]]";
  const original = await run(api, "stand-in", prompt);
  await page.goto(original.page);
  await press(page, "Replay");
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Change").selectOption("The prompt");
  await fill(dialog, { Prompt: "A change that is then dropped" });
  await dialog.getByLabel("Change").selectOption("The model");
  await dialog.getByLabel("Model", { exact: true }).selectOption("second");
  await inspect(page, "replay-dialog");
  await press(dialog, "Replay");
  await expect(page.locator(".facts")).toContainText("Completedsecond");
  await expect(page.locator(".markdown")).toHaveText("Confidential.");
  await expect(page.locator(".turn .origin a")).toHaveAttribute("href", original.page);
  await inspect(page, "replay");

  await follow(page, "Trace");
  await page.getByText("Provenance").click();
  await expect(page.locator(".pairs").first()).toContainText("Modelsecond");
  await expect(page.locator(".pairs").last()).toContainText(
    `Prompt${createHash("sha256").update(prompt).digest("hex")}`,
  );
  await inspect(page, "provenance");
  const bundle = await download(page, () => follow(page, "Support bundle"));
  expect(JSON.parse(bundle.text)).toMatchObject({
    id: bundle.name.replace(".support.json", ""),
    software: { model: "second" },
  });
  expect(bundle.text).not.toContain("Confidential");
});

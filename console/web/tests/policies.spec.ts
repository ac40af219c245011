import { download, expect, fill, harness, inspect, jsonFile, press, test } from "./support";

test("approval rules and egress survive an edit, an export and an import", async ({
  admin: page,
  api,
  provoked,
}) => {
  const stored = async () => (await api.get(`/v1${new URL(page.url()).pathname}`)).json();
  const allowed = { tool: "*", pattern: "ls*", action: "allow" };
  const original = `/harnesses/${await harness(api, "Guarded", { approvals: { rules: [allowed] } })}`;
  await page.goto(original);
  await expect(page.getByText("Can be steered · Approvals: shell")).toBeVisible();
  await press(page, "Add rule");
  await expect(page.getByLabel("Tool of rule 2").getByRole("option")).toHaveText([
    "Shell commands",
    "MCP tools",
    "MCP tools by name",
  ]);
  await press(page, "Add rule");
  await page.getByLabel("Action of rule 3").selectOption("Deny");
  await fill(page, { "Pattern of rule 3": "git push*", "Deny after (seconds)": "600" });
  await press(page, "Move rule 3 up");

  await page.getByLabel("Sessions may reach").selectOption("Only some hosts");
  await fill(page, { Hosts: "https://example.test/path" });
  await press(page, "Save");
  await expect(page.getByRole("alert")).toContainText("example.test");
  provoked.push(/400.*\/v1\/harnesses/);
  await fill(page, { Hosts: "example.test:443\n*.files.test" });
  await press(page, "Save");
  await expect(page.getByText("Saved.")).toBeVisible();
  await page.getByLabel("Hosts", { exact: true }).scrollIntoViewIfNeeded();
  await inspect(page, "policies");
  const rules = [
    allowed,
    { tool: "shell", pattern: "git push*", action: "deny" },
    { tool: "shell", action: "ask" },
  ];
  const settings = {
    approvals: { rules, expires_in_seconds: 600 },
    egress: ["example.test:443", "*.files.test"],
  };

  await page.reload();
  await fill(page, { Name: "Still guarded" });
  await press(page, "Save");
  await expect(page.getByRole("heading", { name: "Still guarded" })).toBeVisible();
  expect(await stored()).toMatchObject(settings);

  const { name, text } = await download(page, () => press(page, "Export"));
  await page.goto("/harnesses");
  await page.locator("input[type=file]").setInputFiles(jsonFile(name, text));
  await expect(page.getByLabel("Pattern of rule 2")).toHaveValue("git push*");
  expect(page.url()).not.toContain(original);
  expect(await stored()).toMatchObject(settings);

  for (const _ of rules) await press(page, "Remove rule 1");
  await page.getByLabel("Sessions may reach").selectOption("Nothing");
  await press(page, "Save");
  await expect(page.getByText("Saved.")).toBeVisible();
  const { approvals = null, egress } = await stored();
  expect([approvals, egress]).toEqual([null, "none"]);
});

test("a base that holds MCP calls takes a rule for one of them", async ({ admin: page, api }) => {
  const id = await harness(api, "Named");
  await page.goto(`/harnesses/${id}`);
  await press(page, "Add rule");
  await page.getByLabel("Tool of rule 1").selectOption("MCP tools by name");
  await fill(page, { "Tool name of rule 1": "mcp__docs__erase" });
  await press(page, "Save");
  await expect(page.getByText("Saved.")).toBeVisible();
  const { approvals } = await (await api.get(`/v1/harnesses/${id}`)).json();
  expect(approvals.rules).toEqual([{ tool: "mcp__docs__erase", action: "ask" }]);
});

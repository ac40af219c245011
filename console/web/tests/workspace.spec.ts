import type { Page, WebSocketRoute } from "@playwright/test";
import { repository } from "./git";
import { download, expect, fill, follow, inspect, press, run, signInWith, test } from "./support";

const change = (page: Page, path: string) => page.locator(".file-change").filter({ hasText: path });

test("a session starts from a repository, and its change is read, applied and pushed", async ({
  admin: page,
  api,
  serve,
  provoked,
}, info) => {
  const git = repository(info.outputPath("git"), "git-token");
  const url = `${await serve(git.listener)}/app.git`;
  await api.put("/v1/secrets/git", { data: { value: "git-token" } });
  await page.getByLabel("Harness", { exact: true }).selectOption({ label: "stand-in" });
  await press(page, "Repository");
  await fill(page, { URL: url.replace("//", "//me:git-token@"), Ref: "topic", Credential: "secret:git" });
  await press(page, "Use repository");
  await expect(page.getByRole("alert")).toContainText("Leave the login out");
  await fill(page, { URL: url });
  await inspect(page, "repository-dialog");
  await press(page, "Use repository");
  await fill(page, {
    Task: String.raw`Edit [[sh:sed -i 's,^20$,<b>twenty</b>,' numbers.txt; mv old.txt new.txt; printf 'a\0c' > logo.bin; rm gone.txt]]`,
  });
  await page.reload();
  await press(page, "Run");
  await expect(page.locator(".facts")).toContainText("Completed");
  await expect(page.locator(".origin")).toContainText(`${url} at topic`);
  await fill(page, {
    "Follow-up": String.raw`Add a script [[sh:printf 'echo hi\r\nexit' > run.sh; chmod +x run.sh]]`,
  });
  await press(page, "Send");
  await expect(page.locator(".facts").nth(1)).toContainText("Completed");

  await follow(page, "Changes");
  await expect(page.locator(".totals")).toHaveText("5 files +3 −2");
  await expect(change(page, "numbers.txt").locator(".added td")).toHaveText(["", "20", "+", "<b>twenty</b>"]);
  await expect(change(page, "numbers.txt").locator(".removed td")).toHaveText(["20", "", "-", "20"]);
  await expect(change(page, "old.txt → new.txt")).toContainText("Its content is the same.");
  await expect(change(page, "logo.bin")).toContainText("binary");
  await expect(change(page, "run.sh")).toContainText(/It is executable.*echo hiCR.*No newline/);
  await inspect(page, "changes");
  const whole = await download(page, () => follow(page, "Patch"));
  const tree = git.sh("cd work; git apply --index --whitespace=nowarn; git write-tree", whole.text);

  await page.getByLabel("Changes of").selectOption({ index: 2 });
  await expect(page.locator(".file-change > summary")).toHaveText([/run\.sh/]);
  const turn = await download(page, () => follow(page, "Patch"));
  expect(turn.text.match(/^diff .*/gm)).toEqual(["diff --git a/run.sh b/run.sh"]);

  await press(page, "Push");
  const dialog = page.getByRole("dialog");
  await fill(dialog, {
    Branch: "main",
    "Commit message": "Tidy",
    "Author’s name": "Ada",
    "Author’s email": "ada@example.com",
  });
  await press(dialog, "Push");
  await expect(dialog.getByRole("alert")).toContainText("'main' already");
  provoked.push(/409.*\/push/);
  await inspect(page, "push-dialog");
  await fill(dialog, { Branch: "tidy" });
  await press(dialog, "Push");
  const commit = await dialog.getByRole("textbox", { name: "Commit", exact: true }).inputValue();
  expect(git.sh("git -C app.git log -1 --format='%H %an %s %T' tidy")).toBe(`${commit} Ada Tidy ${tree}`);
  await api.delete("/v1/secrets/git");
});

test("a terminal is loaded on demand, follows its window, survives a break, and saves its files", async ({
  admin: page,
  api,
}) => {
  const task = await run(api, "stand-in", "[[sh:echo from the agent > note.txt]]");
  const links: WebSocketRoute[] = [];
  await page.routeWebSocket(/\/terminal/, (link) => {
    link.connectToServer();
    links.push(link);
  });
  const scripts: string[] = [];
  page.on("request", (request) => request.url().includes("TerminalView") && scripts.push(request.url()));
  await page.goto(`${task.page}/terminal`);
  await expect(page.getByText("A shell in this workspace")).toBeVisible();
  await inspect(page, "terminal-closed");
  expect(scripts).toEqual([]);
  await press(page, "Open terminal");

  const screen = page.locator(".xterm-rows");
  async function enter(line: string) {
    await expect(page.getByText("Connected", { exact: true })).toBeVisible();
    await page.getByLabel("Terminal input").focus();
    await page.keyboard.insertText(line);
    await page.keyboard.press("Enter");
  }
  await enter(String.raw`cat note.txt; printf '\e[38;2;255;200;0m%s\e[0m \e[32m%s\e[0m\n' gôld green`);
  await expect(screen).toContainText("from the agent");
  expect(scripts).not.toEqual([]);
  // Both would be lost to the content security policy: one is an attribute, the other a sheet’s rule.
  await expect(screen.getByText("gôld", { exact: true })).toHaveCSS("color", "rgb(255, 200, 0)");
  await expect(screen.getByText("green", { exact: true })).toHaveCSS("color", "rgb(78, 154, 6)");
  await inspect(page, "terminal");

  const rows = screen.locator("> div");
  await page.setViewportSize({ width: 1000, height: 500 });
  await expect.poll(() => rows.count()).toBeLessThan(24);
  await enter("echo size $(stty size)");
  await expect(screen).toContainText(`size ${await rows.count()} `);

  // The replay holds this query, whose second answer would spoil the next command.
  await enter(String.raw`printf '\e[c'; read -rsd c; word=kept; echo asked $?`);
  await expect(screen).toContainText("asked 0");
  await links[0]?.close({ code: 4000 });
  await expect.poll(() => links.length).toBe(2);
  await enter("echo $word > typed.txt; echo still $word");
  await expect(screen).toContainText("still kept");
  expect(await screen.innerText()).not.toContain("not found");
  await page.keyboard.press("Shift+Tab");
  await expect(page.getByRole("button", { name: "Close terminal" })).toBeFocused();

  await follow(page, "Conversation");
  await follow(page, "the terminal");
  await press(page, "Connect");
  await expect(screen).toContainText("still kept");
  await press(page, "Close terminal");
  await expect(page.getByText("The terminal is closed.")).toBeVisible();
  await follow(page, /^Files/);
  await expect(page.getByRole("link", { name: /typed\.txt/ })).toBeVisible();
});

test("a terminal says when it is taken over and when its shell exits", async ({
  admin: page,
  api,
  context,
}) => {
  const path = `${(await run(api, "stand-in", "Hello")).page}/terminal`;
  await page.goto(path);
  await press(page, "Open terminal");
  await expect(page.getByText("Connected", { exact: true })).toBeVisible();
  const other = await context.newPage();
  await other.goto(path);
  await press(other, "Connect");
  await expect(page.getByText("Another window has taken this terminal over.")).toBeVisible();
  await expect(other.getByText("Connected", { exact: true })).toBeVisible();
  await other.keyboard.type("exit 3\n");
  await expect(other.getByText("The shell exited with status 3.")).toBeVisible();
});

test("without manage there are changes, but no terminal", async ({ page, api }) => {
  const task = await run(api, "stand-in", "[[sh:echo new > made.txt]]");
  await signInWith(page, api, ["read", "run"]);
  await page.goto(`${task.page}/terminal`);
  await expect(page.getByText("You do not have access")).toBeVisible();
  await expect(page.getByRole("link", { name: "Terminal" })).toHaveCount(0);
  await follow(page, "Changes");
  await expect(change(page, "made.txt")).toContainText("Added");
});

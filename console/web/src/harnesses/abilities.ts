import type { Base } from "../api/schema";

/** The kinds of tool that an approval rule can name, with what its pattern is matched against. */
export const TOOL_KINDS: Record<string, { label: string; subject: string }> = {
  shell: { label: "Shell commands", subject: "Any command" },
  edit: { label: "File edits", subject: "Any path" },
  read: { label: "File reads", subject: "Any path" },
  web_search: { label: "Web searches", subject: "Any query" },
  web_fetch: { label: "Web fetches", subject: "Any URL" },
  mcp: { label: "MCP tools", subject: "Any arguments" },
};

export function abilities({ capabilities: { images, mcp, skills, resume, steer } }: Base): string {
  return [images && "images", mcp && "MCP", skills && "skills", resume && "resume", steer && "steering"]
    .filter(Boolean)
    .join(", ");
}

/** In the order above, which starts with what most rules are about. */
export const approvableKinds = ({ capabilities }: Base) =>
  Object.keys(TOOL_KINDS).filter((kind) => capabilities.approvable_tools.includes(kind));

export function approvable(base: Base): string {
  const kinds = approvableKinds(base);
  return kinds.length === Object.keys(TOOL_KINDS).length ? "every tool" : kinds.join(", ") || "none";
}

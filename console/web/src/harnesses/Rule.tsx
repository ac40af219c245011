import { ArrowUp, Trash2 } from "lucide-react";
import type { ApprovalAction } from "../api/schema";
import { IconButton } from "../ui/Button";
import { Options } from "../ui/fields";
import { TOOL_KINDS } from "./abilities";
import type { RuleDraft } from "./draft";

const ACTIONS: Record<ApprovalAction, string> = { allow: "Allow", ask: "Ask about", deny: "Deny" };
const NAMED = "mcp__";

type Props = {
  rule: RuleDraft;
  number: number;
  /** Those that the base can hold. */
  kinds: string[];
  onChange: (change: Partial<RuleDraft>) => void;
  onRaise: () => void;
  onRemove: () => void;
};

function toolsFor(kinds: string[], current: string): Record<string, string> {
  const label = (tool: string) => (tool === "*" ? "Every tool" : (TOOL_KINDS[tool]?.label ?? tool));
  const tools = Object.fromEntries(kinds.map((kind) => [kind, label(kind)]));
  if (kinds.includes("mcp")) tools[NAMED] = "MCP tools by name";
  if (Object.keys(TOOL_KINDS).every((kind) => kinds.includes(kind))) tools["*"] = label("*");
  // The API allows rules that are not offered here, and they must survive an edit.
  tools[current] ??= label(current);
  return tools;
}

export function Rule({
  rule: { tool, pattern, action, isNamed },
  number,
  kinds,
  onChange,
  onRaise,
  onRemove,
}: Props) {
  const chosen = isNamed ? NAMED : tool;
  return (
    <li className="rule">
      <select
        aria-label={`Action of rule ${number}`}
        value={action}
        onChange={({ target }) => onChange({ action: target.value as ApprovalAction })}
      >
        <Options of={ACTIONS} />
      </select>
      <select
        aria-label={`Tool of rule ${number}`}
        value={chosen}
        onChange={({ target }) => onChange({ tool: target.value, isNamed: target.value === NAMED })}
      >
        <Options of={toolsFor(kinds, chosen)} />
      </select>
      {isNamed && (
        <input
          className="mono"
          aria-label={`Tool name of rule ${number}`}
          title="mcp__SERVER or mcp__SERVER__TOOL"
          pattern="[Mm][Cc][Pp]__.+"
          spellCheck={false}
          required
          value={tool}
          onChange={({ target }) => onChange({ tool: target.value })}
        />
      )}
      <input
        className="mono"
        aria-label={`Pattern of rule ${number}`}
        placeholder={TOOL_KINDS[isNamed ? "mcp" : tool]?.subject ?? "Anything"}
        spellCheck={false}
        value={pattern ?? ""}
        onChange={({ target }) => onChange({ pattern: target.value })}
      />
      <div className="row tight">
        <IconButton
          icon={ArrowUp}
          label={`Move rule ${number} up`}
          disabled={number === 1}
          onClick={onRaise}
        />
        <IconButton icon={Trash2} label={`Remove rule ${number}`} onClick={onRemove} />
      </div>
    </li>
  );
}

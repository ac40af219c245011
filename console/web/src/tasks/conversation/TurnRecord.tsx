import { createElement } from "react";
import type { Turn } from "../../api/schema";
import { Markdown } from "../../text/Markdown";
import { Badge, StatusBadge } from "../../ui/Badge";
import { Time } from "../../ui/Time";
import { SteerView } from "./SteerView";
import { ToolCall } from "./ToolCall";

/** A turn whose response cannot be read: an imported, inherited or shared one. */
export function TurnRecord({ turn }: { turn: Turn }) {
  const calls = turn.tools.map((tool) => createElement(ToolCall, { name: tool.name, input: tool.arguments }));
  const steers = (turn.steers ?? []).map((text) => createElement(SteerView, { text, outcome: "landed" }));
  return (
    <article className="turn">
      {turn.user && <div className="prompt">{turn.user}</div>}
      {createElement(
        "div",
        { className: "stretch" },
        ...calls,
        ...steers,
        <Markdown text={turn.assistant} />,
      )}
      <p className="facts">
        {turn.inherited && <Badge>Inherited</Badge>}
        {turn.imported ? (
          <Badge>Imported</Badge>
        ) : (
          <>
            <StatusBadge status={turn.status} />
            <span>{turn.model}</span>
            <Time seconds={turn.completed_at ?? turn.created_at} />
          </>
        )}
      </p>
    </article>
  );
}

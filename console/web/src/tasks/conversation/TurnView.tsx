import { useQuery } from "@tanstack/react-query";
import { Brain, Paperclip, RotateCw } from "lucide-react";
import { memo } from "react";
import { inputQuery } from "../../api/queries";
import type { OutputItem, Response, Turn } from "../../api/schema";
import { Markdown } from "../../text/Markdown";
import { Fold } from "../../ui/Fold";
import { Loaded, Loading } from "../../ui/states";
import { FileChips } from "./FileChips";
import { textOf } from "./fold";
import { Outcome } from "./Outcome";
import { ToolCall, type ToolResult } from "./ToolCall";
import { useResponse } from "./useResponse";

const PHASES = { queued: "Waiting to start…", running: "Working…", reconnecting: "Reconnecting…" };

type Props = { turn: Turn; sessionId: string; isLast: boolean };

export const TurnView = memo(({ turn, sessionId, isLast }: Props) => {
  const query = useResponse(turn);
  return (
    <article className="turn">
      <Prompt turn={turn} />
      <Loaded query={query}>
        {(response) => (
          <>
            <Output response={response} />
            <FileChips sessionId={sessionId} output={response.output} />
            {response.status === "in_progress" ? (
              <Loading>{PHASES[query.phase ?? "running"]}</Loading>
            ) : (
              <Outcome response={response} isLast={isLast} />
            )}
          </>
        )}
      </Loaded>
    </article>
  );
});

function Prompt({ turn }: { turn: Turn }) {
  const { attachments = [], resume } = useQuery(inputQuery(turn.id)).data ?? {};
  return (
    <div className="prompt">
      {resume ? resume.note : turn.user}
      {resume && (
        <p className="attached">
          <RotateCw /> Resumed
        </p>
      )}
      {attachments.length > 0 && (
        <p className="attached">
          <Paperclip /> {attachments.join(", ")}
        </p>
      )}
    </div>
  );
}

/** The browser skips a full stretch that is out of view. Skipping item by item costs more than it saves. */
const STRETCH = 50;

function Output({ response: { output, status } }: { response: Response }) {
  const results = new Map<string, ToolResult>();
  for (const item of output) if (item.type === "function_call_output") results.set(item.call_id, item);

  function draw(item: OutputItem) {
    if (item.type === "function_call_output") return null;
    if (item.type !== "function_call") return <Speech key={item.id} item={item} />;
    const result = results.get(item.call_id);
    const running = status === "in_progress" && !result;
    return (
      <ToolCall key={item.id} name={item.name} input={item.arguments} result={result} running={running} />
    );
  }
  const stretches = Array.from({ length: Math.ceil(output.length / STRETCH) }, (_, index) =>
    output.slice(index * STRETCH, (index + 1) * STRETCH),
  );
  return stretches.map((items) => (
    <div key={items[0]?.id} className="stretch" data-full={items.length === STRETCH}>
      {items.map(draw)}
    </div>
  ));
}

const Speech = memo(({ item }: { item: OutputItem }) => {
  const text = textOf(item);
  if (!text.trim()) return null;
  if (item.type === "message") return <Markdown text={text} />;
  const summary = (
    <>
      <Brain />
      <span className="step-name">Reasoning</span>
      <span className="truncate">{text.slice(0, 200).replaceAll("**", "")}</span>
    </>
  );
  return (
    <Fold className="step" summary={summary}>
      <Markdown text={text} />
    </Fold>
  );
});

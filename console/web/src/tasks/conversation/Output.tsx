import { Brain } from "lucide-react";
import { memo } from "react";
import type { OutputItem, Response, TextSettings } from "../../api/schema";
import { QuestionCard } from "../../inbox/QuestionCard";
import { Code } from "../../text/Code";
import { indentJson } from "../../text/json";
import { Markdown } from "../../text/Markdown";
import { Fold } from "../../ui/Fold";
import { textOf } from "./fold";
import { type Decision, HeldCall } from "./HeldCall";
import { SteerView } from "./SteerView";
import { ToolCall, type ToolResult } from "./ToolCall";

/** The browser skips a full stretch that is out of view. Skipping item by item costs more than it saves. */
const STRETCH = 50;

/** The ids of the tool calls that wait for a person. */
export function heldCalls({ output }: Response): Set<string> {
  const held = new Map<string, string>();
  for (const item of output) {
    if (item.type === "approval_request") held.set(item.id, item.call_id);
    if (item.type === "approval_response") held.delete(item.approval_id);
  }
  return new Set(held.values());
}

export function Output({ response, isLast }: { response: Response; isLast: boolean }) {
  const { id, output, status } = response;
  const isRunning = status === "in_progress";
  const isTyped = ((response.text as TextSettings | null)?.format?.type ?? "text") !== "text";
  const held = heldCalls(response);
  const results = new Map<string, ToolResult>();
  const decisions = new Map<string, Decision>();
  for (const item of output) {
    if (item.type === "function_call_output") results.set(item.call_id, item);
    if (item.type === "approval_response") decisions.set(item.approval_id, item);
  }
  // A question is repeated in a last message, for clients that know no questions.
  const asked = output.findIndex(({ type }) => type === "input_request");
  const repeat = asked < 0 ? undefined : output.slice(asked).findLast(({ type }) => type === "message");

  function draw(item: OutputItem) {
    switch (item.type) {
      case "function_call": {
        const result = results.get(item.call_id);
        const running = isRunning && !result && !held.has(item.call_id);
        return (
          <ToolCall key={item.id} name={item.name} input={item.arguments} result={result} running={running} />
        );
      }
      case "approval_request":
        return <HeldCall key={item.id} call={item} decision={decisions.get(item.id)} isRunning={isRunning} />;
      case "input_request":
        return (
          <QuestionCard
            key={item.id}
            question={item}
            responseId={id}
            isPending={isLast && status === "incomplete"}
          />
        );
      case "steer":
        return <SteerView key={item.id} text={item.text} outcome={item.outcome} />;
      case "message":
      case "reasoning":
        return item === repeat ? null : <Speech key={item.id} item={item} isTyped={isTyped} />;
      default:
        return null;
    }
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

const Speech = memo(({ item, isTyped }: { item: OutputItem; isTyped: boolean }) => {
  const text = textOf(item);
  if (!text.trim()) return null;
  if (item.type === "message")
    return isTyped ? (
      <Code label="Typed result" code={indentJson(text)} language="json" />
    ) : (
      <Markdown text={text} />
    );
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

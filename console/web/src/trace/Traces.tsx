import { useQuery } from "@tanstack/react-query";
import { ChartGantt } from "lucide-react";
import { api, data } from "../api/client";
import { inputQuery } from "../api/queries";
import type { Trace, Turn } from "../api/schema";
import { StatusBadge } from "../ui/Badge";
import { Fold } from "../ui/Fold";
import { count, dollars, duration, sum } from "../ui/format";
import { Scroller } from "../ui/Scroller";
import { Stats } from "../ui/Stats";
import { Empty, Loaded, Notice } from "../ui/states";
import { Attempts } from "./Attempts";
import { Evidence } from "./Evidence";
import { spansOf } from "./spans";

const OPEN_AT_FIRST = 3;

export function Traces({ turns }: { turns: Turn[] }) {
  if (!turns.length) return <Empty icon={ChartGantt} title="No stored task to trace" />;
  return (
    <Scroller label="Traces" className="traces">
      {turns.map(({ id, user, status }, index) => (
        <Fold
          key={id}
          className="panel"
          startsOpen={index >= turns.length - OPEN_AT_FIRST}
          summary={
            <>
              <Title id={id} text={user} mayBeResume={turns[index - 1]?.status === "failed"} />
              <StatusBadge status={status} />
            </>
          }
        >
          <TaskTrace id={id} />
          <Evidence id={id} hasEnded={status !== "in_progress"} />
        </Fold>
      ))}
    </Scroller>
  );
}

function Title({ id, text, mayBeResume }: { id: string; text: string; mayBeResume: boolean }) {
  const resume = useQuery({ ...inputQuery(id), enabled: mayBeResume }).data?.resume;
  const title = resume ? ["Resumed", resume.note].filter(Boolean).join(": ") : text;
  return <span className="truncate grow strong">{title.slice(0, 200)}</span>;
}

function TaskTrace({ id }: { id: string }) {
  const query = useQuery({
    queryKey: ["trace", id],
    queryFn: () =>
      data(api.GET("/v1/responses/{response_id}/trace", { params: { path: { response_id: id } } })),
    refetchInterval: ({ state }) => state.data !== undefined && !state.data.finished_at_ms && 1_000,
  });
  return <Loaded query={query}>{(trace) => <Timeline trace={trace} />}</Loaded>;
}

function Timeline({ trace }: { trace: Trace }) {
  const [spans, calls] = [spansOf(trace), trace.model_calls];
  const total = trace.waiting_ms + trace.active_ms;
  const scale = spans.reduce((end, { start, length }) => Math.max(end, start + length), total || 1);
  const share = (ms: number) => `${(100 * ms) / scale}%`;
  const isUnpriced = calls.some((call) => call.tokens && call.cost_usd == null);

  return (
    <>
      <Stats
        of={{
          Time: duration(total),
          "Model calls": count(calls.length),
          "Tool calls": count(trace.tool_calls.length),
          "Tokens in": count(sum(calls, (call) => call.tokens?.input)),
          "Tokens out": count(sum(calls, (call) => call.tokens?.output)),
          Cost: dollars(isUnpriced ? null : sum(calls, (call) => call.cost_usd)),
        }}
      />
      {trace.cancel_requested && !trace.finished_at_ms && (
        <Notice>
          A stop has been asked for. The task ends once its runner confirms it or loses its lease.
        </Notice>
      )}
      <ol className="timeline">
        {spans.map(({ key, kind, name, detail, start, length }) => (
          <li key={key}>
            <span>
              <span className="block truncate">{name}</span>
              <span className="block muted small">{detail}</span>
            </span>
            <span className="track" title={`Starts after ${duration(start)}`}>
              <span className={kind} style={{ left: share(start), width: share(length) }} />
            </span>
            <span className="muted small numeric">{duration(length)}</span>
          </li>
        ))}
      </ol>
      <Attempts of={trace.attempts} />
    </>
  );
}

import { Inbox } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { SessionLink } from "../tasks/SessionLink";
import { Page } from "../ui/Page";
import { Empty, Loaded, More, Problem } from "../ui/states";
import { Time } from "../ui/Time";
import { ApprovalCard } from "./ApprovalCard";
import { QuestionCard } from "./QuestionCard";
import { useInbox } from "./queries";

const SETTLING_MS = 700;

export function InboxPage() {
  const { approvals, questions } = useInbox();
  return (
    <Page title="Inbox" about="Tool calls that wait for a decision, and questions that wait for an answer.">
      <Loaded query={approvals}>
        {(held) => (
          <Loaded query={questions}>
            {(asked) => (
              <>
                <Problem error={approvals.error ?? questions.error} />
                {held.length + asked.length === 0 && (
                  <div className="card">
                    <Empty icon={Inbox} title="Nothing needs you" />
                  </div>
                )}
                {/* Oldest first, so that an arrival does not slide another call under the pointer. */}
                {held.toReversed().map((approval, index) => (
                  <Entry key={approval.id} of={approval} position={index}>
                    <ApprovalCard call={approval} status={approval.status} />
                  </Entry>
                ))}
                <More of={approvals} />
                {asked.toReversed().map((question, index) => (
                  <Entry key={question.id} of={question} position={held.length + index}>
                    <QuestionCard question={question} responseId={question.response_id} isPending />
                  </Entry>
                ))}
                <More of={questions} />
              </>
            )}
          </Loaded>
        )}
      </Loaded>
    </Page>
  );
}

type EntryProps = { of: { session_id: string; created_at: number }; position: number; children: ReactNode };

/** Takes no click just after it has moved, since that was meant for what stood there before. */
function Entry({ of: { session_id, created_at }, position, children }: EntryProps) {
  const [settledAt, settleAt] = useState<number>();
  useEffect(() => {
    const timer = setTimeout(() => settleAt(position), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [position]);
  return (
    <article className="stack tight" data-moving={settledAt !== position}>
      <p className="row">
        <SessionLink id={session_id} />
        <span className="muted small nowrap">
          <Time seconds={created_at} />
        </span>
      </p>
      {children}
    </article>
  );
}

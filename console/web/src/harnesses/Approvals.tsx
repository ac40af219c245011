import { Plus } from "lucide-react";
import type { Harness } from "../api/schema";
import { Button } from "../ui/Button";
import { Input } from "../ui/fields";
import { Section } from "../ui/Page";
import { Notice } from "../ui/states";
import { approvableKinds } from "./abilities";
import { type RuleDraft, ruleDraft } from "./draft";
import { Rule } from "./Rule";
import { useBase } from "./useBase";

type Props = { harness: Harness; rules: RuleDraft[]; onChange: (rules: RuleDraft[]) => void };

export function Approvals({ harness, rules, onChange }: Props) {
  const base = useBase(harness);
  const kinds = base && approvableKinds(base);
  const tool = kinds?.[0];
  const add = tool && (
    <Button icon={Plus} onClick={() => onChange([...rules, ruleDraft({ tool, action: "ask" })])}>
      Add rule
    </Button>
  );
  return (
    <Section
      title="Approvals"
      about="The first rule that matches a tool call decides. A call that none matches is allowed."
      actions={add}
    >
      {kinds?.length === 0 && <Notice>{harness.baseLabel} cannot hold a tool call for approval.</Notice>}
      {rules.length > 0 && (
        <>
          <ol className="rows">
            {rules.map((rule, index) => (
              <Rule
                key={rule.key}
                rule={rule}
                number={index + 1}
                kinds={kinds ?? []}
                onChange={(change) => onChange(rules.with(index, { ...rule, ...change }))}
                onRaise={() => onChange(rules.toSpliced(index, 1).toSpliced(index - 1, 0, rule))}
                onRemove={() => onChange(rules.toSpliced(index, 1))}
              />
            ))}
          </ol>
          <p className="muted small">
            A pattern matches the whole text, with <code>*</code> for any text and <code>?</code> for any
            character. It reads text, not meaning, so allow what you know and ask for the rest.
          </p>
          <div className="columns three">
            <Input
              label="Deny after (seconds)"
              name="expiry"
              type="number"
              min={1}
              max={86_400}
              placeholder="1800"
              defaultValue={harness.approvals?.expires_in_seconds}
              hint="How long a call waits for a person."
            />
          </div>
        </>
      )}
    </Section>
  );
}

import { CornerDownRight } from "lucide-react";
import type { SteerOutcome } from "../../api/schema";

const OUTCOMES: Record<SteerOutcome, string> = {
  pending: "Steer on its way",
  landed: "Steer landed",
  missed: "Steer missed: the agent never had it",
  unknown: "Whether this steer landed is unknown",
};

export function SteerView({ text, outcome }: { text: string; outcome: SteerOutcome }) {
  return (
    <div className="prompt steer" data-landed={outcome === "landed"}>
      {text}
      <p className="attached">
        <CornerDownRight /> {OUTCOMES[outcome]}
      </p>
    </div>
  );
}

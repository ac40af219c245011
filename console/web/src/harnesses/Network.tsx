import { useState } from "react";
import type { Egress } from "../api/schema";
import type { Values } from "../ui/Form";
import { Options, Select, TextArea } from "../ui/fields";
import { Section } from "../ui/Page";

const MODES = { open: "Everything that the runner can", hosts: "Only some hosts", none: "Nothing" };

export function egressOf(form: Values): Egress {
  const mode = form.text("egress");
  return mode === "open" || mode === "none" ? mode : form.list("hosts");
}

export function Network({ egress }: { egress: Egress }) {
  const [mode, setMode] = useState<string>(Array.isArray(egress) ? "hosts" : egress);
  return (
    <Section
      title="Egress"
      about="For the agent, its commands and the terminal. The model and the MCP servers stay reachable."
    >
      <div className="columns">
        <Select
          label="Sessions may reach"
          name="egress"
          value={mode}
          onChange={({ target }) => setMode(target.value)}
          hint={mode !== "open" && "The runner’s kernel enforces it. Where it cannot, tasks are refused."}
        >
          <Options of={MODES} />
        </Select>
        {mode === "hosts" && (
          <TextArea
            label="Hosts"
            name="hosts"
            className="mono"
            spellCheck={false}
            placeholder={"pypi.org:443\n*.pythonhosted.org"}
            defaultValue={Array.isArray(egress) ? egress.join("\n") : ""}
            hint="One to a line, with a port if only that one is allowed."
          />
        )}
      </div>
    </Section>
  );
}

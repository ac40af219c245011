import { useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import type { ReactNode } from "react";
import { api, data } from "../api/client";
import { harnessesQuery } from "../api/queries";
import type { NamedHash } from "../api/schema";
import { Facts } from "../ui/Facts";
import { Fold } from "../ui/Fold";
import { Loaded } from "../ui/states";

export function Evidence({ id, hasEnded }: { id: string; hasEnded: boolean }) {
  return (
    <div className="evidence">
      <Fold summary={<span className="strong">Provenance</span>}>
        <Provenance id={id} hasEnded={hasEnded} />
      </Fold>
      <a
        className="button compact"
        href={`/v1/responses/${id}/support_bundle`}
        download={`${id}.support.json`}
        title="For a bug report: versions, codes and timings, with no prompt, output or file name"
      >
        <Download /> Support bundle
      </a>
    </div>
  );
}

const hash = (value?: string | null) => value && <span className="mono">{value}</span>;

const named = (kind: string, hashes: NamedHash[]) =>
  hashes.map(({ name, sha256 }): [string, ReactNode] => [`${kind} ${name}`, hash(sha256)]);

function Provenance({ id, hasEnded }: { id: string; hasEnded: boolean }) {
  const harnesses = useQuery(harnessesQuery).data;
  const query = useQuery({
    // The versions and connections fill in as the task runs.
    queryKey: ["provenance", id, hasEnded],
    queryFn: () =>
      data(api.GET("/v1/responses/{response_id}/provenance", { params: { path: { response_id: id } } })),
  });
  return (
    <Loaded query={query}>
      {({ software, configuration_sha256, inputs }) => (
        <>
          <Facts
            of={[
              [
                "Harness",
                harnesses?.find(({ id }) => id === software.harness_id)?.name ?? software.harness_id,
              ],
              ["Base", [software.base, software.cli_version].filter(Boolean).join(" ")],
              ["Terret", software.terret_version],
              ["Model", software.model],
              ["Connections", software.connections.join(", ")],
            ]}
          />
          <p className="muted small">SHA-256 of what it started with</p>
          <Facts
            of={[
              ["Configuration", hash(configuration_sha256)],
              ["Prompt", hash(inputs.prompt_sha256)],
              ["Instructions", hash(inputs.instructions_sha256)],
              ["Workspace", hash(inputs.workspace_sha256)],
              ...named("File", inputs.files),
              ...named("Skill", inputs.skills),
            ]}
          />
        </>
      )}
    </Loaded>
  );
}

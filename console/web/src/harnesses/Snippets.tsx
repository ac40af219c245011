import { useState } from "react";
import { Code } from "../text/Code";
import { Segments } from "../ui/Segments";

const LANGUAGES = { bash: "curl", python: "Python", typescript: "TypeScript" };

function snippets(url: string, harnessId: string): Record<keyof typeof LANGUAGES, string> {
  return {
    bash: `echo "Authorization: Bearer $TERRET_API_KEY" |
curl -N -H @- ${url}/responses \\
  -d '{
    "input": "Write a haiku to haiku.txt.",
    "metadata": {"harness_id": "${harnessId}"},
    "stream": true
  }'`,
    python: `import os, uuid
from openai import OpenAI

client = OpenAI(
    base_url="${url}",
    api_key=os.environ["TERRET_API_KEY"],
)
response = client.responses.create(
    input="Write a haiku to haiku.txt.",
    metadata={"harness_id": "${harnessId}"},
    extra_headers={"Idempotency-Key": str(uuid.uuid4())},
)
print(response.output_text)`,
    typescript: `import OpenAI from "openai";

const client = new OpenAI({
  baseURL: "${url}",
  apiKey: process.env.TERRET_API_KEY,
});
const response = await client.responses.create(
  {
    input: "Write a haiku to haiku.txt.",
    metadata: { harness_id: "${harnessId}" },
  },
  { headers: { "Idempotency-Key": crypto.randomUUID() } },
);
console.log(response.output_text);`,
  };
}

export function Snippets({ harnessId }: { harnessId: string }) {
  const [language, setLanguage] = useState<keyof typeof LANGUAGES>("bash");
  return (
    <div className="stack">
      <Segments label="Language" options={LANGUAGES} value={language} onChange={setLanguage} />
      <Code code={snippets(`${location.origin}/v1`, harnessId)[language]} language={language} />
      <p className="muted small">
        <code>TERRET_API_KEY</code> is a key with the <code>run</code> scope.
      </p>
    </div>
  );
}

import { Exact } from "../text/Exact";
import { indentJson, isObject } from "../text/json";

/** Text is easier to judge without JSON’s escapes. Anything else is shown as it came. */
function textFields(json: string): [string, string][] | undefined {
  try {
    const parsed: unknown = JSON.parse(json);
    const fields = isObject(parsed) ? Object.entries(parsed) : [];
    if (fields.length && fields.every((field): field is [string, string] => typeof field[1] === "string"))
      return fields;
  } catch {
    return undefined;
  }
}

/** All of a call: it wraps and never scrolls, so no part is out of sight above the buttons. */
export function CallArguments({ json }: { json: string }) {
  return (
    <dl className="arguments">
      {(textFields(json) ?? [["arguments", indentJson(json)] as const]).map(([name, value]) => (
        <div key={name}>
          <dt className="muted small">
            <Exact text={name} />
          </dt>
          <dd className="mono">
            <Exact text={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** A conversation from a file, as the messages that come before a task. */

import { isObject, readJson } from "../../text/json";

const ROLES = ["user", "assistant", "system", "developer"];
/** Past this the server only quotes them to the agent. */
const MAX_MESSAGES = 1_000;

export type History = {
  name: string;
  messages: { role: string; content: string }[];
  /** Tool calls, images and whatever else is not a message’s text. */
  leftOut: number;
};

const textOf = (part: unknown) => (isObject(part) ? part.text : part);

export async function readHistory(file: File): Promise<History> {
  const json = await readJson(file);
  const items = isObject(json) ? (json.messages ?? json.input) : json;
  if (!Array.isArray(items))
    throw new Error(`${file.name} must be a list of messages, or have one as “messages” or “input”.`);

  const history: History = { name: file.name, messages: [], leftOut: 0 };
  for (const item of items) {
    const { role, content }: Record<string, unknown> = isObject(item) ? item : {};
    const parts = [content].flat();
    const texts = parts.map(textOf).filter((text) => typeof text === "string" && text.trim());
    if (typeof role === "string" && ROLES.includes(role) && texts.length) {
      history.messages.push({ role, content: texts.join("\n\n") });
      history.leftOut += parts.length - texts.length;
    } else {
      history.leftOut++;
    }
  }
  if (!history.messages.length)
    throw new Error(`${file.name} has no message with a “role” and text as its “content”.`);
  if (history.messages.length > MAX_MESSAGES)
    throw new Error(
      `${file.name} has ${history.messages.length} messages, and at most ${MAX_MESSAGES} can be imported.`,
    );
  return history;
}

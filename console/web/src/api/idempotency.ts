/** `crypto.randomUUID` is missing from a page that is served over plain HTTP. */
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const UNCONFIRMED = "unconfirmed-task";

/** FNV-1a, since a request may be too large to store. The server refuses a key whose request differs. */
function fingerprint(text: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return `${text.length} ${hash}`;
}

/** Sending the same task again after a failure or a reload reuses its key, so it cannot run twice. */
export async function once<T>(task: unknown, send: (header: { "Idempotency-Key": string }) => Promise<T>) {
  const request = fingerprint(JSON.stringify(task));
  const earlier = JSON.parse(sessionStorage.getItem(UNCONFIRMED) ?? "{}");
  const key: string = earlier.request === request ? earlier.key : randomKey();
  sessionStorage.setItem(UNCONFIRMED, JSON.stringify({ request, key }));
  const answer = await send({ "Idempotency-Key": key });
  sessionStorage.removeItem(UNCONFIRMED);
  return answer;
}

// Every call to keepwarm goes through `call`.

/** @typedef {{method?: string, body?: object, signal?: AbortSignal}} Options */

const KEY = "keepwarm-key";
/** For a GET that nobody can call off. The page draws nothing else while it waits for one. */
const LONGEST_MS = 60_000;

/** keepwarm wants an API key. */
export class Locked extends Error {}

/** The connection failed. */
class Silence extends Error {}

/** It is kept until the tab is closed. @param {string} key */
export function useKey(key) {
  sessionStorage.setItem(KEY, key);
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/**
 * The address is relative, so that the page works through a tunnel on any port.
 * @param {string} route
 * @param {Options} options
 */
export async function call(route, { body, method = body ? "POST" : "GET", signal } = {}) {
  const key = sessionStorage.getItem(KEY);
  const response = await fetch(`keepwarm/v1/${route}`, {
    method,
    signal: signal ?? (method === "GET" ? AbortSignal.timeout(LONGEST_MS) : null),
    headers: { ...(body && { "content-type": "application/json" }), ...(key && { authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
  }).catch((error) => {
    throw error instanceof TypeError ? new Silence() : error;
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Locked(key ? "that is not one of its keys" : "");
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `keepwarm answered ${response.status}`);
}

/**
 * @template T
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function ask(route, options) {
  return (await call(route, options)).json();
}

/**
 * The events of a stream, as they arrive.
 * @param {string} route
 * @param {Options} options
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* events(route, options) {
  const reader = (await call(route, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice("data: ".length)));
  }
}

/**
 * Why a conversation's turns missed, newest first.
 * @param {string} conversation
 * @returns {Promise<Miss[]>}
 */
export async function why(conversation) {
  return (await ask(`conversations/${conversation}/why`)).misses;
}

/** Whether no answer came at all. @param {unknown} error */
export const isSilence = (error) =>
  error instanceof Silence || (error instanceof DOMException && error.name === "TimeoutError");

/** @param {unknown} error */
export function complaint(error) {
  if (error instanceof DOMException && error.name === "TimeoutError") return "keepwarm is not answering";
  if (error instanceof Silence) return "keepwarm cannot be reached";
  return error instanceof Error ? error.message : String(error);
}

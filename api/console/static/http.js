// One HTTP exchange with the node. Addresses are relative, so that a proxy may add a prefix.
import { parse } from './json.js';

// The API gives up after two minutes.
const patience = 130_000;

export class Failure extends Error {
  // status is 0 if no answer came.
  constructor(status, message, problems = []) {
    super(message);
    Object.assign(this, { status, problems });
  }

  get isOutage() { return this.status === 0 || this.status >= 502; }
}

let clockError = 0;

// now is the node's time, since a laptop's clock may be off.
export const now = () => Date.now() + clockError;

// exchange returns {body, headers}; with raw, the body is a Blob. With until, it is a
// stream that lasts until that signal. Every failure is a Failure.
export async function exchange(method, address, { body, headers, raw, until, timeout = patience } = {}) {
  let response, content;
  try {
    const payload = body === undefined || typeof body === 'string' || body instanceof Blob ? body : JSON.stringify(body);
    response = await fetch(address, { method, headers, body: payload, signal: until ?? AbortSignal.timeout(timeout) });
    if (until && response.ok) return { body: response.body, headers: response.headers };
    content = await (raw && response.ok ? response.blob() : response.text());
  } catch {
    throw new Failure(0, 'the API does not answer');
  }
  // The header has whole seconds, and takes time to arrive.
  const error = Date.parse(response.headers.get('Date')) - Date.now();
  clockError = Math.abs(error) > 10_000 ? error : 0;
  const isJSON = response.headers.get('Content-Type')?.includes('json');
  if (response.ok) return { body: isJSON && !raw && content ? parse(content) : content, headers: response.headers };
  const failure = isJSON && content ? JSON.parse(content) : {};
  throw new Failure(response.status, failure.message ?? `the server answered ${response.status}`, failure.problems);
}

// The REST API, as whoever is signed in.
import { h } from './dom.js';
import { exchange, Failure } from './http.js';
import { parse } from './json.js';
import { credentials, namespace, renew, session } from './session.js';

// path`subscribers/${id}` escapes what is put into it.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// withQuery leaves out what is empty. It writes a space as %20, since the lists take + for a plus.
export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== '' && value !== false);
  return given.length ? `${address}?${given.map(([name, value]) => path`${name}=${value}`).join('&')}` : address;
}

// These are the routes that each namespace has; see wire.InNamespace.
const namespaced = /^(subscribers|configurations|import|export|audit|overview|pause|resume)(\/|$)/;
const inNamespace = route => namespace() !== 'default' && namespaced.test(route) ? path`namespaces/${namespace()}/` + route : route;

export async function request(method, route, { query, etag, ...options } = {}) {
  for (;;) {
    const [sent, signIns] = [credentials(), session.signIns];
    try {
      const headers = { ...sent, ...etag && { 'If-Match': etag } };
      return await exchange(method, withQuery(`ambss/v1/${inNamespace(route)}`, query), { ...options, headers });
    } catch (failure) {
      if (failure.status !== 401) throw failure;
      await renew(sent, failure);
      // Whoever has signed in since did not ask for this, or may have thought again.
      if (method !== 'GET' && session.signIns !== signIns) throw new Failure(401, 'your sign-in had ended, so this was not done; your work is kept, and you can try again');
    }
  }
}

// A read gives up sooner, so that a frozen node does not pass for a quiet fleet.
export const get = async (route, query, timeout = 20_000) => (await request('GET', route, { query, timeout })).body;
export const post = async (route, body, query) => (await request('POST', route, { body, query })).body;

// getPage returns {items, next}, where next is the value of after for the following page.
export async function getPage(route, query) {
  const { body, headers } = await request('GET', route, { query });
  const link = headers.get('Link')?.match(/<(.*)>/)[1];
  return { items: body, next: link && new URL(link).searchParams.get('after') };
}

// readLines yields the JSON lines of an answer, as many at a time as have come, until the signal.
export async function* readLines(route, query, signal) {
  const { body } = await request('GET', route, { query, until: signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ''; ;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (unfinished + value).split('\n');
    unfinished = lines.pop();
    yield lines.map(line => parse(line));
  }
}

export async function download(route, query, name) {
  const { body } = await request('GET', route, { query, raw: true });
  const link = document.body.appendChild(h('a', { href: URL.createObjectURL(body), download: name }));
  link.click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

let settings;

// getSettings describes every broker's and handler's settings.
export async function getSettings() {
  return settings ??= (await exchange('GET', 'console/settings.json')).body;
}

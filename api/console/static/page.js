import { withQuery } from './api.js';
import { h, replace, update } from './dom.js';
import { dateTime, sentence } from './format.js';
import { now } from './http.js';
import { button, empty } from './widgets.js';

export const loading = () => h('.loading', { role: 'status' }, 'Loading…');

export function failed(failure, retry) {
  const title = { 403: 'Not for your role', 404: 'Not found' }[failure.status] ?? 'This could not be loaded';
  return empty(title, sentence(failure.message), button('Try again', retry));
}

// Page is one visit to an address. What it keeps fresh ends with the visit.
export class Page {
  root = h('.page');
  // hasEdits says whether leaving would lose something.
  hasEdits = () => false;
  #refreshers = [];
  #outages = new Map();
  #left = new AbortController();

  constructor(address, query) {
    this.address = address;
    this.query = new URLSearchParams(query);
  }

  show(title, ...content) {
    if (this.root.isConnected) document.title = `${title} · subfleet`;
    replace(this.root, content);
  }

  leave() {
    this.#left.abort();
    this.#outages.clear();
    this.#showOutages();
  }

  // filter changes the query in the address, and goes back to the first page unless told another.
  filter(changes) {
    if (this.#left.signal.aborted) return Promise.resolve();
    const query = { ...Object.fromEntries(this.query), after: null, offset: null, ...changes };
    const address = withQuery(this.address, query);
    this.query = new URLSearchParams(address.split('?')[1]);
    history.replaceState(null, '', address);
    return this.refresh();
  }

  refresh() {
    return Promise.all(this.#refreshers.map(refresh => refresh()));
  }

  // live returns an element that shows draw(await load()), again every so many
  // seconds if that is given. During an outage it keeps what it last showed.
  live(load, draw, seconds) {
    const element = h('.live', loading());
    const { signal } = this.#left;
    let timer, latest, shownAt;
    const refresh = async () => {
      clearTimeout(timer);
      if (signal.aborted) return;
      const turn = latest = { began: performance.now() };
      const [data, failure] = await load().then(data => [data], failure => [null, failure]);
      if (turn !== latest || signal.aborted) return;
      this.#outages.delete(element);
      if (!failure) {
        shownAt = now();
        update(element, draw(data));
      } else if (failure.isOutage && shownAt) {
        this.#outages.set(element, `${sentence(failure.message)}. This page is as of ${dateTime(shownAt)}; it keeps trying.`);
      } else {
        shownAt = null;
        update(element, failed(failure, refresh));
      }
      element.classList.toggle('stale', this.#outages.has(element));
      this.#showOutages();
      // A slow answer is a busy database, which is then asked less often.
      const pause = Math.max((seconds ?? 3) * 1000, Math.min(4 * (performance.now() - turn.began), 15_000));
      if (seconds || failure?.isOutage) timer = setTimeout(() => document.hidden || refresh(), pause);
    };
    document.addEventListener('visibilitychange', () => document.hidden || refresh(), { signal });
    this.#refreshers.push(refresh);
    refresh();
    return element;
  }

  #showOutages() {
    update(document.getElementById('outage'), this.#outages.values().next().value);
  }
}

import { withQuery } from './api.js';
import { h, replace, update } from './dom.js';
import { dateTime, sentence } from './format.js';
import { now } from './http.js';
import { moveTo, notePlace } from './place.js';
import { button, empty, toastFailure } from './widgets.js';

export const loading = () => h('.loading', { role: 'status' }, 'Loading…');

export function failed(failure, retry) {
  const title = { 403: 'Not for your role', 404: 'Not found' }[failure.status] ?? 'This could not be loaded';
  return empty(title, sentence(failure.message), button('Try again', retry));
}

// Page is one visit to an address. What it keeps fresh ends with the visit.
export class Page {
  root = h('.page');
  #refreshers = [];
  #redrawers = [];
  #firstLoads = [];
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

  // signal is aborted when the visit ends.
  get signal() { return this.#left.signal; }

  get fullAddress() { return withQuery(this.address, Object.fromEntries(this.query)); }

  // scrollTo waits until the page has its height.
  async scrollTo(y) {
    await Promise.all(this.#firstLoads);
    if (!this.#left.signal.aborted) scrollTo(0, y);
  }

  leave() {
    notePlace(this.address, this.fullAddress);
    this.#left.abort();
    this.#outages.clear();
    this.#showOutages();
  }

  // filter changes the query in the address, and goes back to the first page unless told another.
  filter(changes) {
    if (this.#left.signal.aborted) return Promise.resolve();
    const former = this.fullAddress;
    notePlace(this.address, former);
    this.#changeQuery({ after: null, offset: null, ...changes });
    if (this.fullAddress !== former) moveTo(this.fullAddress, Object.keys(changes));
    if ('after' in changes || 'offset' in changes) scrollTo(0, 0);
    return this.refresh();
  }

  // dialog gives a dialog an address: while it is open, the parameter name says what
  // it shows. open takes that value and returns the dialog. The result opens one.
  dialog(name, open) {
    const setParameter = value => {
      if (this.#left.signal.aborted) return;
      this.#changeQuery({ [name]: value });
      history.replaceState(history.state, '', this.fullAddress);
    };
    const show = async value => {
      const dialog = await open(value);
      if (this.#left.signal.aborted) return dialog.close();
      setParameter(value);
      dialog.addEventListener('close', () => this.query.get(name) === String(value) && setParameter(null));
    };
    if (this.query.has(name)) {
      show(this.query.get(name)).catch(failure => {
        setParameter(null);
        toastFailure(failure);
      });
    }
    return show;
  }

  #changeQuery(changes) {
    this.query = new URLSearchParams(withQuery('', { ...Object.fromEntries(this.query), ...changes }));
  }

  refresh() {
    return Promise.all(this.#refreshers.map(refresh => refresh()));
  }

  // redraw shows a change of local state at once, from the data last loaded. After a
  // round trip would be too late, since the next click goes by what is on the screen.
  redraw() {
    for (const redraw of this.#redrawers) redraw();
  }

  // live returns an element that shows draw(await load()), again every so many
  // seconds if that is given. During an outage it keeps what it last showed.
  live(load, draw, seconds) {
    const element = h('.live', loading());
    const { signal } = this.#left;
    let timer, latest, shownAt, shown;
    const redraw = () => shownAt && update(element, draw(shown));
    const refresh = async () => {
      clearTimeout(timer);
      if (signal.aborted) return;
      const turn = latest = { began: performance.now() };
      const [data, failure] = await load().then(data => [data], failure => [null, failure]);
      if (turn !== latest || signal.aborted) return;
      this.#outages.delete(element);
      if (!failure) {
        [shownAt, shown] = [now(), data];
        redraw();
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
    this.#redrawers.push(redraw);
    this.#firstLoads.push(refresh());
    return element;
  }

  #showOutages() {
    update(document.getElementById('outage'), this.#outages.values().next().value);
  }
}

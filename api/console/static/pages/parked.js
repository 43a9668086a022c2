// A subscriber's parked messages, which wait for a retry or behind one of their key.
import { download, get, getPage, path, post } from '../api.js';
import { h } from '../dom.js';
import { ago, count, moment, plural } from '../format.js';
import { ask, button, card, empty, open, pager, searchBox, switcher, table, toast } from '../widgets.js';
import { bodyPreview, describeStored, shown } from './letter.js';

const routeOf = id => path`subscribers/${id}/parked`;

export function parked(page, id) {
  const route = routeOf(id);
  const show = page.dialog('parked', number => openParked(page, id, Number(number)));
  const load = async () => {
    const [key, blocking, after] = ['key', 'blocking', 'after'].map(name => page.query.get(name) ?? undefined);
    return { key, blocking, messages: await getPage(route, { key, blocking, after, limit: 25 }) };
  };
  const draw = ({ key, blocking, messages }) => {
    const which = switcher('Show', ['All', 'Blocking'], blocking ? 'Blocking' : 'All', name => page.filter({ blocking: name === 'Blocking' ? 'true' : null }));
    if (!messages.items.length) {
      return [h('.toolbar', which), h('.card', key || blocking
        ? empty('No parked message matches', 'The search takes a whole key.')
        : empty('No parked messages', 'A message that must wait more than a few seconds will be kept here.'))];
    }
    const actions = key
      ? [button('Retry this key now', () => retry(page, route, { key }), '.primary'), button('Skip this key', () => skipKey(page, route, key))]
      : button('Retry all now', () => retry(page, route, {}), '.primary');
    return [h('.toolbar', which), card('Oldest first', actions, list(page, messages.items, show)), pager(page, messages.next)];
  };
  return [searchBox('Find a key', page.query.get('key'), key => page.filter({ key })), page.live(load, draw, 2)];
}

function next({ skipping, retryAt }) {
  if (skipping) return 'Skipped in turn';
  return retryAt ? moment(retryAt) : h('span.muted', 'In turn');
}

function list(page, messages, show) {
  const keyCell = message => message.orderingKey
    ? h('button.link.clamp', { onclick: () => page.filter({ key: message.orderingKey }) }, message.orderingKey.slice(0, 100))
    : h('code.clamp', shown(message, 'orderingKey')?.slice(0, 100));
  return table([
    { title: 'Message', kind: 'tight named', cell: message => button(`#${message.id}`, () => show(message.id), '.link') },
    { title: 'Received', kind: 'tight named', cell: ({ time }) => ago(time) },
    { title: 'Key', kind: 'named', cell: keyCell },
    { title: 'Body', kind: 'wide named', cell: bodyPreview },
    { title: 'Last answer', kind: 'wide named', cell: ({ detail, cause = '' }) => detail || cause ? h('.clamp', (detail || cause).slice(0, 300)) : null },
    { title: 'Attempts', kind: 'number', cell: ({ attempts }) => count(attempts) },
    { title: 'Next', kind: 'tight named', cell: next },
  ], messages, message => message.id);
}

async function mark(page, route, selection, outcome) {
  const marked = await post(route, selection);
  toast(marked.count ? `${plural(marked.count, 'parked message')} ${outcome}` : 'Nothing was parked there any more');
  await page.refresh();
}

const retry = (page, route, selection) => mark(page, `${route}/retry`, selection, 'due now');

function skip(page, route, selection, title, text, then) {
  return ask({ title, text, verb: 'Skip', danger: true, run: () => mark(page, `${route}/skip`, selection, 'to be skipped').then(then) });
}

const skipKey = (page, route, key, then) => skip(page, route, { key }, 'Skip this key?',
  ['Every message with the key ', h('code', key), ' that is parked by now becomes a dead letter.'], then);

export async function openParked(page, id, number) {
  const route = routeOf(id);
  const message = await get(`${route}/${number}`);
  const close = () => dialog.close();
  const dialog = open(`Parked message #${number}`, h('.stack',
    describeStored(message, [
      ['Received', moment(message.time)], ['Next', next(message)],
      shown(message, 'orderingKey') && ['Ordering key', h('code', shown(message, 'orderingKey'))],
    ]),
    h('.actions.end',
      message.orderingKey && button('Skip its whole key', () => skipKey(page, route, message.orderingKey, close)),
      button('Skip', () => skip(page, route, { ids: [number] }, `Skip parked message #${number}?`, 'It becomes a dead letter, and its key goes on.', close)),
      button('Download', () => download(`${route}/${number}/body`, {}, `parked-${number}.bin`)),
      message.retryAt && button('Retry now', () => retry(page, route, { ids: [number] }).then(close), '.primary'))), '.large');
  return dialog;
}

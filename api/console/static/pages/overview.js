import { get, path } from '../api.js';
import { h } from '../dom.js';
import { count, plural, rate, sentence } from '../format.js';
import { isAdmin, mayOperate } from '../session.js';
import { badge, button, empty, heading, linkButton, searchBox, table, toneOf } from '../widgets.js';
import { diagnose } from './diagnosis.js';
import { start, stop } from './operations.js';
import { pause, resume } from './pause.js';
import { Selection } from './selection.js';

const pageSize = 50;
const usualPhases = ['failed', 'stalled', 'retrying', 'pending', 'running', 'stopped'];

export function overview(page) {
  const filters = () => Object.fromEntries(['search', 'phase', 'worker'].map(name => [name, page.query.get(name)]));
  const search = searchBox('Search by id, broker or handler', filters().search, search => page.filter({ search }));
  const rateOf = rateMeter();
  const selection = new Selection(page);
  const load = async () => {
    // A redraw may come when the address already has other filters than these rows.
    const asked = filters();
    const found = await readPage(asked, Number(page.query.get('offset')));
    return { ...found, filters: asked, subscribers: rateOf(found.subscribers) };
  };
  page.show('Subscribers',
    heading('Subscribers', search, pause(page), resume(page), isAdmin() && linkButton('#/new-subscriber', 'New subscriber', '.primary')),
    page.live(load, found => draw(page, found, selection), 2));
}

// readPage gives the last page if the list has shrunk to end before the one asked for.
async function readPage(filters, offset) {
  const found = await get('overview', { ...filters, offset, limit: pageSize });
  const last = Math.max(Math.ceil(found.matches / pageSize) - 1, 0) * pageSize;
  return !found.subscribers.length && offset > last ? readPage(filters, last) : { ...found, offset };
}

// rateMeter adds the messages a second, over the last few readings of the counters.
function rateMeter() {
  const readings = [];
  return subscribers => {
    const time = performance.now();
    readings.push({ time, delivered: new Map(subscribers.map(({ id, delivered }) => [id, delivered])) });
    if (readings.length > 4) readings.shift();
    return subscribers.map(subscriber => {
      const first = readings.find(reading => reading.delivered.has(subscriber.id));
      const added = subscriber.delivered - first.delivered.get(subscriber.id);
      return { ...subscriber, perSecond: time - first.time > 1500 && added >= 0 ? 1000 * added / (time - first.time) : null };
    });
  };
}

function draw(page, found, selection) {
  const { search, phase, worker } = found.filters;
  selection.keepTo(found.subscribers);
  const total = Object.values(found.phases).reduce((sum, n) => sum + n, 0);
  if (!total && !search && !worker) {
    return h('.card', empty('No subscribers yet', 'A subscriber reads a topic or a queue, and hands each message to your handler.',
      isAdmin() && [linkButton('#/new-subscriber', 'Create a subscriber', '.primary'), linkButton('#/import', 'Import YAML')]));
  }
  const tile = (value, label, n, tone) => h(`button.tile.${n ? tone : 'idle'}`, {
    'data-key': value, 'aria-pressed': String((phase ?? '') === value), onclick: () => page.filter({ phase: value }),
  }, h('b', count(n)), h('span', label));
  const phases = new Set([...usualPhases, ...Object.keys(found.phases)]);
  return [
    h('.tiles', { role: 'group', 'aria-label': 'Filter by phase' },
      tile('', 'All', total, 'plain'),
      tile('attention', 'Need attention', found.attention, 'warn'),
      [...phases].map(name => tile(name, sentence(name), found.phases[name] ?? 0, toneOf(name)))),
    worker && h('p', 'On the worker ', h('b', worker), ' ', button('Show all', () => page.filter({ worker: null }), '.small')),
    h('.card.subscribers', found.subscribers.length
      ? list(page, found.subscribers, selection)
      : empty(phase === 'attention' ? 'Nothing needs attention' : 'No subscriber matches', 'Change the search or the filter to see others.')),
    pages(page, found),
    selection.bar,
  ];
}

function list(page, subscribers, selection) {
  const rows = subscribers.map(subscriber => ({ ...subscriber, trouble: diagnose(page, subscriber) }));
  return table([
    mayOperate() && selection.column,
    { title: 'Subscriber', kind: 'title', cell: ({ id, factory, handler }) => [
      h('a.clamp', { href: path`#/subscribers/${id}`, title: id }, id), h('.hint', `${factory} → ${handler}`),
    ] },
    { title: 'Phase', kind: 'phase', cell: ({ phase }) => badge(phase) },
    { title: 'Status', kind: 'wide', cell: status },
    { title: '', kind: 'controls', cell: ({ id, trouble, started }) => [trouble?.actions.find(({ href }) => href), (started ? stop : start)(page, id)] },
    { title: 'Rate', kind: 'number', cell: ({ perSecond, started }) => rate(started ? perSecond : null) },
    { title: 'Lag', kind: 'number', cell: ({ lag }) => count(lag) },
    { title: 'Delivered', kind: 'number', cell: ({ delivered, filtered }) => [count(delivered), filtered > 0 && h('span.hint', `${count(filtered)} filtered`)] },
  ], rows, ({ id }) => id);
}

function status({ trouble, reason, workers }) {
  if (trouble) return [h(`.clamp.trouble.${trouble.tone}`, { title: trouble.problem }, trouble.problem), h('.hint', trouble.advice)];
  return h('span.muted', sentence(reason) || workers.length > 0 && `On ${workers.length > 3 ? plural(workers.length, 'worker') : workers.join(', ')}`);
}

function pages(page, { offset, matches }) {
  return (offset > 0 || matches > pageSize) && h('.pager',
    h('span.muted', `${count(Math.min(offset + 1, matches))}–${count(Math.min(offset + pageSize, matches))} of ${count(matches)}`),
    h('button', { disabled: offset <= 0, onclick: () => page.filter({ offset: Math.max(offset - pageSize, 0) || null }) }, 'Previous'),
    h('button', { disabled: offset + pageSize >= matches, onclick: () => page.filter({ offset: offset + pageSize }) }, 'Next'));
}
